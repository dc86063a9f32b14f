"""How stale the data is under `revisit`, against round robin with the same number of visits.

python -m benchmarks.revisits [TRACE]

TRACE is a CSV file, perhaps gzipped, whose first two columns are a change's time and its page.
"""

import csv
import gzip
import random
import sys
from collections import defaultdict
from datetime import datetime

from tests.support.revisiting import by_policy, mixed_rates, round_robin, staleness

SHARE = 0.1


def read_trace(path, hours):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
        rows = [(datetime.fromisoformat(row[0]), row[1]) for row in list(csv.reader(file))[1:]]
    start, pages = (
        min(rows)[0],
        {page: at for at, page in enumerate(dict(row[::-1] for row in rows))},
    )
    changed = defaultdict(set)
    for moment, page in rows:
        changed[int((moment - start).total_seconds() / 3600 / hours)].add(pages[page])
    return len(pages), [changed[run] for run in range(max(changed) + 1)]


def compare(name, size, runs, max_age):
    ours, visits = staleness(size, runs, by_policy(SHARE, max_age))
    plain, budget = staleness(size, runs, round_robin(SHARE))
    print(
        f"{name}, max_age of {max_age} runs: {ours:.1%} stale against {plain:.1%}, "
        f"a ratio of {ours / plain:.3f}, with {visits / budget:.3f} times the visits",
        flush=True,
    )


def main():
    for max_age in (60, 200):
        compare("Mixed rates", 1000, mixed_rates(random.Random(1), 1000, 600), max_age)
    for path in sys.argv[1:]:
        for hours in (1, 6):
            compare(f"The trace, every {hours} h", *read_trace(path, hours), 60 * 24 // hours)


if __name__ == "__main__":
    main()
