NEW_ENOUGH = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$p $(NEW_ENOUGH) 2>/dev/null && { echo $$p; break; }; done)
BIN = .venv/bin
INSTALLED = .venv/installed

.PHONY: run test unit lint chaos clean

# The practice sites and a cluster, until Ctrl-C. PORT and CRAWL_DIR move it.
run: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium
	@exec $(BIN)/python -m demo.tour

# More processes than cores, because most of these tests spend their time waiting.
test: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium tinyproxy postgresql mariadb minio
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

# The quick part, which starts no server.
unit: $(INSTALLED)
	$(BIN)/pytest -q -m "not servers"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

FAULTS ?= 200
SEED ?= 1
chaos: $(INSTALLED)
	@$(BIN)/python deploy/install.py redis chromium postgresql
	$(BIN)/python -m tests.chaos --faults $(FAULTS) --seed $(SEED)

# Leaves the data in .crawl alone.
clean:
	rm -rf .venv build dist *.egg-info

$(INSTALLED): requirements.txt pyproject.toml setup.py
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed, and none is on PATH."; exit 1; }
	@echo "Installing the Python packages into .venv..."
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install -q -r requirements.txt
	@$(BIN)/python -m pip install --no-deps --no-build-isolation -e . > $@.log 2>&1 \
		|| { cat $@.log; exit 1; }
	@touch $@
