"""Scores the selectors that a repair proposes: python -m benchmarks.repairs REDESIGNS PRODUCTS

REDESIGNS has real pages before and after a redesign, as NAME.before.html.gz and NAME.after.html.gz.
Its cases.json gives, for each name and field, the old selector, whether that is broken, and the
right values. PRODUCTS is laid out as for benchmarks.products. Its pages get seeded redesigns.
"""

import argparse
import gzip
import json
import time
from collections import Counter
from pathlib import Path

from tests.support.redesigns import CHANGES, Score, product_trials, real_trials

AGES = ("before", "after")


def report(title, trials, *, verbose):
    tally, began = Counter(), time.process_time()
    for trial in trials:
        tally[trial.score] += 1
        if verbose == "all" or (verbose and trial.score != Score.RIGHT):
            print(f"  {trial.score:<9}{trial.name}: {trial.old} -> {trial.new or trial.why_not}")
    shares = (f"{tally[each]} {each}" for each in Score)
    seconds = (time.process_time() - began) / max(tally.total(), 1)
    print(f"{title}: {', '.join(shares)}; {seconds:.2f} CPU s a selector")


def read_page(path):
    return gzip.decompress(path.read_bytes()).decode(errors="replace")


def score_real(folder, verbose):
    cases = json.loads((folder / "cases.json").read_bytes())

    def run(state):
        for case in cases:
            pages = [read_page(folder / f"{case['name']}.{age}.html.gz") for age in AGES]
            yield from real_trials(case["name"], *pages, case["fields"], state)

    for state in ("broken", "unclear", "holds"):
        report(f"Real redesigns, selectors labelled {state}", run(state), verbose=verbose)


def score_seeded(folder, seeds, verbose):
    labels = json.loads((folder / "ground-truth.json").read_bytes())

    def run(change):
        for name, truth in labels.items():
            page = read_page(folder / f"{name}.html.gz")
            for seed in range(seeds):
                yield from product_trials(f"{name[:8]}/{seed}", page, truth, change)

    for change in CHANGES:
        report(f"Product pages, {change}", run(change), verbose=verbose)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("redesigns", type=Path)
    parser.add_argument("products", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--show", choices=["misses", "all"], help="list selectors")
    options = parser.parse_args()
    score_real(options.redesigns, options.show)
    if options.products:
        score_seeded(options.products, options.seeds, options.show)


if __name__ == "__main__":
    main()
