"""Load times of /api/latest and the dashboard's Data pages, with a year of hourly runs.

python -m benchmarks.data
"""

import random
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.measuring import cpu_seconds
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.cluster import Cluster
from tests.support.past_runs import add_past_runs
from tests.support.store_driver import StoreDriver
from tests.support.windows import run_now

HOURS = 365 * 24
SHOPS, SHOPS_WITH_HISTORY = 18, 5
PRODUCTS, PRODUCTS_WITH_HISTORY = 72, 3
REPEATS = 7
ITEM = "/data/prices-00/item?key=P0001"
PATHS = (
    "/api/latest",
    "/data",
    "/data?sort=price&where=price<50",
    ITEM,
    f"{ITEM}&period=year&compare=prices-00",
    f"{ITEM}&period=year",
)


def products(count, price, stock):
    return [
        {"sku": f"P{n:04}", "name": f"Product {n}", "price": f"{price + n:.2f}", "stock": stock}
        for n in range(count)
    ]


def year_of_runs(now, chance):
    """A price changes in 1% of runs, the stock in every run, and 1% of runs fail."""
    price = 20
    for hours in range(HOURS, 0, -1):
        price = chance.uniform(15, 25) if chance.random() < 0.01 else price
        found = products(PRODUCTS_WITH_HISTORY, price, chance.randrange(100))
        yield now - timedelta(hours=hours), [] if chance.random() < 0.01 else found


def fill(folder):
    with closing(Database(f"sqlite:///{folder}/crawl.db")) as db:
        migrate(db)
        driver = StoreDriver(db, datetime.now(UTC) - timedelta(hours=1))
        for number in range(SHOPS):
            driver.schedule(name := f"prices-{number:02}", key="sku", cron="@yearly")
            job = run_now(driver, name, products(PRODUCTS, 20, 1))
            if number < SHOPS_WITH_HISTORY:
                add_past_runs(driver, job, year_of_runs(driver.now, random.Random(number)))


def measure(cluster):
    pid = cluster.schedulers[0].process.pid
    for path in PATHS:
        size, took, before = len(cluster.api.send("GET", path).data), [], cpu_seconds(pid)
        for _ in range(REPEATS):
            began = time.monotonic()
            cluster.api.send("GET", path)
            took.append(time.monotonic() - began)
        cpu = (cpu_seconds(pid) - before) / REPEATS
        median = statistics.median(took)
        print(f"{path:<64}{median * 1000:6.0f}ms {cpu * 1000:6.0f}ms of CPU {size >> 10:5}KB")


def main():
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        with Cluster(Path(name)) as cluster:
            measure(cluster)


if __name__ == "__main__":
    main()
