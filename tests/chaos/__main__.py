"""`make chaos`. If a guarantee was broken, it exits with 1 and keeps the logs."""

import argparse
import io
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.chaos.run import run_chaos

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="crawl-chaos-"))
print(f"{options.faults} faults with seed {options.seed}. The logs are in {folder}.", flush=True)
with redirect_stdout(io.StringIO()):
    result = run_chaos(folder, faults=options.faults, seed=options.seed)

for heading, counts in (("Faults", result.faults), ("Checked", result.checked)):
    print(f"{heading}:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
print(*result.violations, f"{len(result.violations)} violations", sep="\n")
if result.violations:
    sys.exit(1)
shutil.rmtree(folder)
