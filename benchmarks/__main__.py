"""`make bench`: the figures of docs/performance.md.

python -m benchmarks [speed] [job_cost] [fleet] [hundred_nodes] [pages] [broad] [memory] ...
"""

import subprocess
import sys

PARTS = (
    "speed",
    "job_cost",
    "fleet",
    "hundred_nodes",
    "pages",
    "broad",
    "memory",
    "writes",
    "browser",
)


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"There is no benchmark {min(unknown)}; use {', '.join(PARTS)}.")
    # Each benchmark runs in its own process, so that it does not affect the next one's memory.
    codes = [subprocess.call([sys.executable, "-u", "-m", f"benchmarks.{each}"]) for each in names]
    sys.exit(any(codes))


main(sys.argv[1:] or PARTS)
