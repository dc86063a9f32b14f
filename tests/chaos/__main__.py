"""`make chaos`. If a guarantee was broken, it exits with 1 and keeps the logs."""

import argparse
import io
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.chaos.network import enter_own_namespaces
from tests.chaos.run import run_chaos

MAX_FAULTS = 800  # a run must be shorter than a step of the clock, for the audit to undo the steps

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--database", choices=["sqlite", "postgresql"], default="postgresql")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--no-canary",
    dest="judges_canary",
    action="store_false",
    help="do not judge the canary, as on a busy machine",
)
options = parser.parse_args()
if not 1 <= options.faults <= MAX_FAULTS:
    parser.error(f"a run has 1 to {MAX_FAULTS} faults; for more, use several seeds")
if sys.platform != "linux":
    parser.error("the chaos test needs Linux, for its network namespaces")

enter_own_namespaces()
folder = Path(tempfile.mkdtemp(prefix="crawl-chaos-", dir="/tmp"))
folder.chmod(0o755)  # PostgreSQL may run as another user
what = f"{options.faults} faults on {options.database} with seed {options.seed}"
print(f"{what}. The logs are in {folder}.", flush=True)
with redirect_stdout(io.StringIO()):
    result = run_chaos(folder, **vars(options))

for heading, counts in (("Faults", result.faults), ("Checked", result.checked)):
    print(f"{heading}:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
print(*result.violations, f"{len(result.violations)} violations", sep="\n")
if result.violations:
    sys.exit(1)
shutil.rmtree(folder)
