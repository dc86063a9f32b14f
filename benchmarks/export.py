"""The time and the scheduler's peak memory for exporting, and comparing, a large job.

python -m benchmarks.export [ITEMS]
"""

import json
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from crawlplatform.client import Client
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.cluster import Cluster
from tests.support.store_driver import StoreDriver


def fill(folder: Path, count: int) -> str:
    """Store two jobs, and return the second's id. Every hundredth price differs between them."""
    with closing(Database(f"sqlite:///{folder}/crawl.db")) as db:
        migrate(db)
        driver = StoreDriver(db)
        for run in range(2):
            driver.pass_time(hours=1)
            driver.submit(key="sku")
            running = driver.start()
            for first in range(0, count, 1000):
                numbers = range(first, min(first + 1000, count))
                running.send(first, *(item(number, run) for number in numbers))
            running.report(items=count)
            running.exit(code=0)
        return running.job_id


def item(number: int, run: int) -> str:
    price = f"{number % 997 + run * (number % 100 == 0)}.99"
    fields = {"name": f"Product {number} " * 5, "stock": number % 50, "tags": ["a", "b"]}
    return json.dumps({"sku": f"P{number:08}", "price": price, **fields})


def wait_for_compaction(folder: Path) -> None:
    with closing(sqlite3.connect(folder / "crawl.db")) as db:
        waiting = "SELECT count(*) FROM jobs WHERE awaits_compaction"
        for left, which in ((1, "first"), (0, "second")):
            began = time.monotonic()
            while db.execute(waiting).fetchone()[0] > left:
                time.sleep(0.5)
            print(f"The {which} job was compacted in {time.monotonic() - began:.0f} s", flush=True)


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        job = fill(Path(name), count)
        with Cluster(Path(name)) as cluster:
            client = Client(cluster.urls, cluster.token, timeout=600)
            scheduler = psutil.Process(cluster.schedulers[0].process.pid)
            wait_for_compaction(Path(name))
            print(f"{count:,} items; idle, the scheduler has {scheduler.memory_info().rss >> 20}MB")
            for path in ("changes", *(f"export?format={f}" for f in ("jsonl", "csv", "parquet"))):
                began, size, peak = time.monotonic(), 0, 0
                for piece in client.stream(f"/api/jobs/{job}/{path}"):
                    size, peak = size + len(piece), max(peak, scheduler.memory_info().rss)
                took = time.monotonic() - began
                print(
                    f"{path:<24}{took:6.1f}s {size >> 20:5}MB sent {peak >> 20:5}MB at most",
                    flush=True,
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
