NEW_ENOUGH = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p $(NEW_ENOUGH) 2>/dev/null && { echo $$p; break; }; done)
VENV = .venv
BIN = $(VENV)/bin
INSTALLED = $(VENV)/installed
# More processes than cores, because these tests also spend time waiting. The groups are made in
# tests/support/scheduling.py. Cached bytecode halves the time that each process takes to start.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 4 --dist loadgroup --no-loadscope-reorder

.PHONY: run test test-long test-python main-path servers unit lint chaos bench clean

# Runs the practice sites and a cluster until Ctrl-C. PORT and CRAWL_DIR set its port and folder.
run: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium
	@exec $(BIN)/python -m demo.tour

test: servers
	$(PYTEST) -m "not long"

# The slow tests. Most of them start, kill, restart or move servers, or wait for a timeout.
test-long: servers
	@$(BIN)/python deploy/install.py pgbouncer prometheus promtool compose powershell sshd systemd \
		libfaketime iproute2 python-docs helm kube-apiserver etcd
	$(PYTEST) -m long

servers: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium tinyproxy microsocks socat postgresql mariadb \
		minio nginx

# The tests that start no server.
unit: $(INSTALLED)
	$(BIN)/pytest -q -m "not servers"

# The unit tests and a new user's first run, on the newest Python. PY=3.12 chooses another.
PY = 3.14
test-python: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium python$(PY)
	@python=$$($(BIN)/python deploy/install.py --find python$(PY)) \
		&& $(MAKE) VENV=.venv/python$(PY) PYTHON="$$python" main-path

main-path: $(INSTALLED)
	$(PYTEST) -m "not servers or main_path"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

FAULTS ?= 200
SEED ?= 1
DATABASE ?= postgresql
chaos: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium postgresql libfaketime iproute2
	$(BIN)/python -m tests.chaos --faults $(FAULTS) --seed $(SEED) --database $(DATABASE)

# Needs Linux, and takes about two hours. PARTS="speed job_cost" runs only those benchmarks.
bench: $(INSTALLED) .venv/crawlee/installed
	@$(BIN)/python deploy/install.py redis postgresql nginx python-docs chromium dnsmasq iproute2
	$(BIN)/python -m benchmarks $(PARTS)

.venv/crawlee/installed: benchmarks/requirements.txt | $(INSTALLED)
	@$(PYTHON) -m venv .venv/crawlee
	@.venv/crawlee/bin/python -m pip install -q -r $<
	@touch $@

# Leaves the data in .crawl alone.
clean:
	rm -rf .venv build dist *.egg-info

$(INSTALLED): requirements.txt pyproject.toml setup.py
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed, and none is on PATH."; exit 1; }
	@echo "Installing the Python packages into $(VENV)..."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/python -m pip install -q -r requirements.txt
	@$(BIN)/python -m pip install --no-deps --no-build-isolation -e . > $@.log 2>&1 \
		|| { cat $@.log; exit 1; }
	@touch $@
