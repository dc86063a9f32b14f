"""The disk that a keyed schedule's items take, and how quickly a year of them is read.

python -m benchmarks.storage disk|year [--database postgresql] [--items 20000] [--volatile]
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import delete, insert, select, text

from crawlplatform.client import Client
from crawlplatform.protocol import Outcome, WorkUnit
from scheduler.store import batches
from scheduler.store.database import Database
from scheduler.store.jobs import attempts
from scheduler.store.migrations import migrate
from scheduler.store.results.compacted import chunks
from scheduler.store.results.compacted.chunks import ITEMS_PER_CHUNK
from scheduler.store.schedules import schedules
from scheduler.store.tables import ItemChunk, ItemSpan, ItemVersion, Job
from tests.support.cluster import Cluster
from tests.support.compaction import compact
from tests.support.comparing import compare_all
from tests.support.servers import MariaDB, PostgreSQL
from tests.support.store_driver import StoreDriver

RUNS = 24
HOURS = 8760
SERVERS = {"postgresql": PostgreSQL, "mariadb": MariaDB}
YEAR_TABLES = (Job, ItemVersion, ItemSpan, ItemChunk)
USED_PAGES = "SELECT page_count - freelist_count FROM pragma_page_count(), pragma_freelist_count()"


class Shop:
    """Items of about 234 bytes, in a new order each run, and with one price in 100 changed."""

    def __init__(self, driver, name, size, *, volatile):
        self.driver, self.name, self.volatile = driver, name, volatile
        self.prices, self.random = [number % 997 for number in range(size)], random.Random(1)
        keys = {"volatile": ["seen"]} if volatile else {}
        driver.schedule(name, key="sku", resume=True, checks={"compare": False}, **keys)

    def run(self):
        driver, numbers = self.driver, list(range(len(self.prices)))
        for number in self.random.sample(numbers, len(numbers) // 100):
            self.prices[number] += 1
        self.random.shuffle(numbers)
        driver.pass_time(hours=1)
        driver.cron()
        running = driver.start()
        for first in range(0, len(numbers), 1000):
            with driver.write() as tx:
                found = attempts.lock_running(tx, running.id, running.token)
                attempts.store_units(tx, *found, list(map(self._page, numbers[first:][:1000])))
        running.report()
        running.exit(code=0)
        return driver.job(running.job_id)

    def seen(self):
        """An item's volatile values, as JSON."""
        moment = self.driver.now + timedelta(seconds=60 * self.random.random())
        return [f'"{moment.isoformat()}"'] if self.volatile else []

    def _page(self, number):
        url = f"https://shop.example/products/{number:08}"
        item = {"sku": f"P{number:08}", "url": url, "name": f"Product {number:08} " * 6}
        item |= {
            "brand": f"Brand {number % 7}",
            "price": f"{self.prices[number]}.99",
            "stock": True,
        }
        if self.volatile:
            item["seen"] = json.loads(self.seen()[0])
        line = json.dumps(item, separators=(",", ":"))
        return WorkUnit(
            id=f"{number * 2654435761 % 2**32:x}", url=url, outcome=Outcome.USABLE, items=[line]
        )


def used_bytes(db):
    """The size without the space that deleted rows have left, which later rows use again."""
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if db.engine.name == "postgresql":
            connection.exec_driver_sql("VACUUM FULL items, unit_outcomes")
        elif db.engine.name != "sqlite":
            connection.exec_driver_sql("OPTIMIZE TABLE items, unit_outcomes")
            for table in connection.exec_driver_sql("SHOW TABLES").scalars().all():
                connection.exec_driver_sql(f"ANALYZE TABLE `{table}`")
    with db.read() as tx:
        return tx.scalar(text(USED_PAGES)) * 4096 if db.engine.name == "sqlite" else tx.size()


def disk(new_url, size):
    for volatile in (False, True):
        with closing(Database(new_url())) as db:
            migrate(db)
            shop = Shop(driver := StoreDriver(db), "s", size, volatile=volatile)
            empty, job = used_bytes(db), shop.run()
            as_rows, began = used_bytes(db), time.monotonic()
            compact(driver, job)
            took, first = time.monotonic() - began, used_bytes(db)
            for _ in range(RUNS):
                compact(driver, shop.run())
                compare_all(driver)
            print(
                f"{size:,} items, {'with' if volatile else 'without'} a volatile time. Bytes for "
                f"each: {(as_rows - empty) / size:.0f} as rows, {(first - empty) / size:.0f} in "
                f"the first run (compacted in {took:.1f} s), "
                f"{(used_bytes(db) - first) / size / RUNS:.1f} in each later run",
                flush=True,
            )


def add_a_year(shop, job):
    """Write the rows that more runs would leave. Running them would take most of an hour."""
    jobs, versions, spans, stored = (shop.driver.do(take_rows, table) for table in YEAR_TABLES)
    current = list(range(len(versions)))
    for run in range(2, HOURS + 1):
        shop.driver.pass_time(hours=1)
        times = dict.fromkeys(("as_of", "planned_at", "finished_at"), shop.driver.now)
        jobs.append(jobs[0] | times | {"number": job.number + run, "id": f"{run:016x}", "run": run})
        for at in shop.random.sample(range(len(current)), len(current) // 100):
            old, current[at] = current[at], (new := len(versions))
            data = (
                versions[old]["data"].replace('.99"', '.98"') if run % 2 else versions[at]["data"]
            )
            versions.append(versions[old] | {"version": new, "digest": f"{new:032x}", "data": data})
            spans.append(spans[old] | {"version": new, "first_run": run})
            spans[old]["last_run"] = run - 1
        entries = [(at, version, shop.seen()) for at, version in enumerate(current)]
        for at in range(0, len(entries), ITEMS_PER_CHUNK):
            stored.append(chunks.encode(job.number + run, entries[at : at + ITEMS_PER_CHUNK]))
    for table, rows in zip(YEAR_TABLES, (jobs, versions, spans, stored), strict=True):
        for batch in batches.split(rows, 1000):
            with shop.driver.write() as tx:
                tx.connection().execute(insert(table.__table__), batch)
    if shop.driver.db.engine.name == "postgresql":
        shop.driver.do(lambda tx: tx.execute(text("ANALYZE")))


def take_rows(tx, table):
    rows = [dict(row) for row in tx.execute(select(table.__table__)).mappings()]
    tx.execute(delete(table))
    return sorted(rows, key=lambda row: row.get("version", 0))


def year(url, folder, size, *, volatile):
    with closing(Database(url)) as db:
        migrate(db)
        driver = StoreDriver(db, datetime.now(UTC) - timedelta(hours=HOURS))
        shop = Shop(driver, "s", size, volatile=volatile)
        add_a_year(shop, job := compact(driver, shop.run()))
        driver.do(schedules.set_paused, "s", paused=True)
        day = f"as_of > '{driver.now - timedelta(days=1):%F %T}'"
        for rows in ("crawl_latest WHERE", f"crawl_items WHERE {day} AND", "crawl_windows WHERE"):
            query = f"SELECT * FROM {rows} schedule = 's'"
            report(query, partial(count_rows, db, query))
    with Cluster(folder, CRAWL_DATABASE_URL=url) as cluster:
        client = Client(cluster.urls, cluster.token)
        for path in (f"/api/jobs/{job.id}/history?key=P00000007", "/api/latest?schedules=s"):
            report(path, partial(count_lines, client, path))


def count_rows(db, query):
    with db.read() as tx:
        return len(tx.connection().exec_driver_sql(query).all())


def count_lines(client, path):
    return b"".join(client.stream(path)).count(b"\n")


def report(what, read):
    times = []
    for _ in range(7):
        began, rows = time.monotonic(), read()
        times.append(time.monotonic() - began)
    print(f"{what}: {rows:,} rows in {statistics.median(times) * 1000:.0f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=["disk", "year"])
    parser.add_argument("--database", choices=["sqlite", *SERVERS], default="sqlite")
    parser.add_argument("--items", type=int)
    parser.add_argument("--volatile", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.database in SERVERS:
            new_url = stack.enter_context(SERVERS[options.database]()).new_database
        else:

            def new_url():
                return f"sqlite:///{tempfile.mkdtemp(dir=folder)}/crawl.db"

        if options.part == "disk":
            disk(new_url, options.items or 10_000)
        else:
            year(new_url(), folder, options.items or 1000, volatile=options.volatile)


if __name__ == "__main__":
    main()
