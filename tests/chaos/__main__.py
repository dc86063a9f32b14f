"""`make chaos`. It exits 1 if a promise was broken, and then keeps the logs."""

import argparse
import io
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from tests.chaos.storm import run_storm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="crawl-chaos-"))
print(f"{options.faults} faults with seed {options.seed}. The logs are in {folder}.", flush=True)
with redirect_stdout(io.StringIO()):
    result = run_storm(folder, faults=options.faults, seed=options.seed)

for heading, counts in (("Faults", result.faults), ("Checked", result.seen)):
    print(f"{heading}:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))
print(*result.violations, f"{len(result.violations)} violations", sep="\n")
if result.violations:
    sys.exit(1)
shutil.rmtree(folder)
