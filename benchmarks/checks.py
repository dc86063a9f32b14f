"""How often the comparison with earlier jobs is wrong, and what summarizing the values costs.

python -m benchmarks.checks [alarms] [catches] [cost]
python -m benchmarks.checks trace FILE

FILE is a CSV, which may be gzipped, of price changes in order of time. Its columns are the time,
the page, the product and the price.
"""

import csv
import gzip
import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from scheduler.policy import documents
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.specs import JobSpec
from scheduler.store import migrations
from scheduler.store.database import Database
from tests.support import histories
from tests.support.histories import Schedule, profile
from tests.support.store_driver import StoreDriver

SIZES = (1, 5, 20, 200)
SCHEDULES = 10
HOURS = 14 * 24
TRIALS = 50
TRACE_PAGES = 30
RULES = {"price": {"min": 0.01, "max": 5000}, "sku": {"pattern": r"P\d{6}"}}


def alarms():
    """A false alarm is accepted at once, as its owner would."""
    print(f"\nFalse alarms in {SCHEDULES * HOURS:,} runs each, for shops of {SIZES} items")
    for history in (*histories.HEALTHY, *histories.CYCLES):
        found = [
            [
                each
                for seed in range(SCHEDULES)
                for each in _false_alarms(islice(history(_chance(seed, size), size), HOURS))
            ]
            for size in SIZES
        ]
        examples = [each for of_size in found for each in of_size[:1]]
        print(f"  {history.__name__}: {list(map(len, found))}", *examples, sep="\n      ")


def catches():
    print(f"\nFaults caught at once, of {TRIALS}, after 3 to 40 runs of shops of {SIZES} items")
    caught = defaultdict(lambda: dict.fromkeys(SIZES, 0))
    for size in SIZES:
        for seed in range(TRIALS):
            chance, schedule = _chance(seed, size), Schedule()
            shop = histories.steady(chance, size)
            for items in islice(shop, chance.randint(3, 40)):
                schedule.run(items)
            good = schedule.good
            for name, fault in histories.FAULTS.items():
                schedule.good = list(good)
                caught[name][size] += bool(schedule.run(fault(next(shop), chance)))
    for name, by_size in caught.items():
        print(f"  {name}: {list(by_size.values())}")
    print("\nThe share that is left when a slow decline is caught, for shops of 20 and 200 items")
    for loss in (histories.slow_loss_of_items, histories.slow_loss_of_prices):
        for rate in (0.03, 0.01, 0.003, 0.001):
            left = [_left_when_caught(loss(rate), size) for size in (20, 200)]
            print(f"  {loss.__name__}, {rate:.1%} an hour: {left}")


def cost():
    chance = random.Random(0)
    items = [histories.product(chance) for _ in range(20_000)]
    as_text = [each | {"price": f"{chance.uniform(1, 999):.2f} €"} for each in items]
    print("\nCPU time to store an item of 10 fields on SQLite, in batches of 1,000, the best of 5")
    for what, found, checks in (
        ("compare = false", items, {"compare": False}),
        ("the default", items, {}),
        ("the default, with prices as text", as_text, {}),
        ("with a range and a pattern", items, {"values": RULES}),
    ):
        lines = list(map(json.dumps, found))
        best = min(_seconds_to_store(lines, checks) for _ in range(5))
        size = len(documents.dump(_profile_as_stored(found, checks)))
        print(f"  {what}: {best / len(lines) * 1e6:.1f} µs, and {size} bytes for the job")


def trace(path):
    """Take a snapshot every hour, and judge it as one schedule, and some pages as one each."""
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", newline="") as file:
        rows = [(datetime.fromisoformat(at), *rest) for at, *rest in list(csv.reader(file))[1:]]
    pages = sorted({page for _, page, *_ in rows})
    chosen = random.Random(0).sample(pages, min(len(pages), TRACE_PAGES))
    snapshots = list(_snapshots(rows, rows[-1][0]))
    of_pages = [list(_snapshots([r for r in rows if r[1] == page], rows[-1][0])) for page in chosen]
    for what, schedules in (("One schedule", [snapshots]), ("One for each page", of_pages)):
        found = [each for runs in schedules for each in _false_alarms(runs)]
        sizes = [len(items) for runs in schedules for items in runs]
        print(f"{what}: {len(found)} alarms in {len(sizes):,} runs of {median(sizes):g} items")
        print(*(f"  {each}\n" for each in found[:5]), sep="", end="")
        for name in ("every price is 0", "prices times 100", "prices over 100"):
            hits = [_is_caught(runs[-31:], histories.FAULTS[name]) for runs in schedules if runs]
            print(f"  {name}, in the last run: caught in {sum(hits)} of {len(hits)}")


def _snapshots(rows, end):
    """Yield the current prices for each hour after the first row."""
    prices, until = {}, rows[0][0] + timedelta(hours=1)
    for at, *change in [*rows, (end,)]:
        while at >= until:
            yield list(prices.values())
            until += timedelta(hours=1)
        if change:
            page, name, price = change
            prices[page, name] = {"page": page, "product": name, "price": float(price)}


def _chance(seed, size):
    return random.Random(f"benchmark {seed} {size}")  # the tests have other seeds


def _false_alarms(runs):
    schedule = Schedule()
    for hour, items in enumerate(runs):
        if problems := schedule.run(items):
            schedule.accept()
            yield f"hour {hour}: {problems[0]}"


def _is_caught(runs, fault):
    schedule = Schedule()
    for items in runs[:-1]:
        schedule.run(items)
    return bool(schedule.run(fault(runs[-1], random.Random(0))))


def _left_when_caught(history, size):
    schedule = Schedule()
    for items in islice(history(_chance(0, size), size), 60 * 24):
        if schedule.run(items):
            return f"{sum(each['price'] is not None for each in items) / size:.0%}"
    return "missed"


def _profile_as_stored(items, checks):
    spec = JobSpec(spider="shop", checks=checks)
    return profile(items, spec) if spec.checks.compare else FillRates().updated(items, ())


def _seconds_to_store(lines, checks):
    with tempfile.TemporaryDirectory() as folder:
        migrations.migrate(db := Database(f"sqlite:///{Path(folder) / 'crawl.db'}"))
        (driver := StoreDriver(db)).schedule(key="sku", checks=checks)
        driver.pass_time(hours=1)
        driver.cron()
        attempt, began = driver.start(), time.thread_time()
        for first in range(0, len(lines), 1000):
            attempt.send(first, *lines[first : first + 1000])
        return time.thread_time() - began


def main(*names):
    parts = {part.__name__: part for part in (alarms, catches, cost)}
    if names[:1] == ("trace",) and len(names) == 2:
        parts, names = {"trace": partial(trace, names[1])}, names[:1]
    if set(names) - set(parts):
        sys.exit(__doc__)
    for name in names or parts:
        parts[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
