"""Load times of /api/latest and the dashboard's Data pages, with a year of hourly runs.

python -m benchmarks.data
"""

import json
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.measuring import cpu_seconds
from benchmarks.storage import HOURS, Shop, add_a_year
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.schedules import schedules
from tests.support.cluster import Cluster
from tests.support.compaction import compact
from tests.support.store_driver import StoreDriver
from tests.support.windows import run_now

SHOPS = 18
PRODUCTS = 100
LARGE = 50_000
REPEATS = 7
ITEM = "/data/prices-00/item?key=P00000007"
PATHS = (
    "/api/latest?schedules=prices-*",
    "/data?schedules=prices-*",
    "/data?schedules=prices-*&sort=price&where=price<50",
    "/data?schedules=large",
    "/data?schedules=large&sort=price",
    "/data?schedules=large&search=00001234",
    ITEM,
    f"{ITEM}&period=year",
)


def fill(folder):
    """The first shop has a year of runs, and the others have one run each."""
    with closing(Database(f"sqlite:///{folder}/crawl.db")) as db:
        migrate(db)
        driver = StoreDriver(db, datetime.now(UTC) - timedelta(hours=HOURS + 2))
        shop = Shop(driver, "prices-00", PRODUCTS, volatile=False)
        job = shop.run()
        products = list(map(json.loads, driver.items(job.id)))
        add_a_year(shop, compact(driver, job))
        driver.do(schedules.set_paused, "prices-00", paused=True)
        for number in range(1, SHOPS):
            driver.schedule(name := f"prices-{number:02}", key="sku", paused=True)
            compact(driver, run_now(driver, name, products))
        compact(driver, Shop(driver, "large", LARGE, volatile=False).run())
        driver.do(schedules.set_paused, "large", paused=True)


def measure(cluster):
    pid = cluster.schedulers[0].process.pid
    for path in PATHS:
        body, took, before = cluster.api.send("GET", path).data, [], cpu_seconds(pid)
        for _ in range(REPEATS):
            began = time.monotonic()
            cluster.api.send("GET", path)
            took.append(time.monotonic() - began)
        median, cpu = statistics.median(took), (cpu_seconds(pid) - before) / REPEATS
        cut = ", cut by a limit" if b'id="cut"' in body or b"took too long" in body else ""
        print(f"{path:<56}{median * 1000:5.0f} ms, {cpu * 1000:5.0f} ms of CPU{cut}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        # Retention would otherwise be busy with the old jobs during the measurement.
        with Cluster(Path(name), CRAWL_KEEP_JOBS="400d", CRAWL_KEEP_LOGS="400d") as cluster:
            measure(cluster)


if __name__ == "__main__":
    main()
