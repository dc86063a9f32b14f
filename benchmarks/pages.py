"""Times each dashboard page, API list and job step in a large installation on PostgreSQL.

python -m benchmarks.pages [SCHEDULES]

For each schedule there are 100 jobs and ticks, 1,000 items and 2.5 domains. No crawl is running.
"""

import io
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import redis
import urllib3

from benchmarks.measuring import met_or_missed
from crawlplatform.cluster.connection import PREFIX
from crawlplatform.cluster.traffic import RECENT
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.schedules import ticks
from scheduler.store.tables import Row
from tests.support.cluster import Cluster
from tests.support.servers import PostgreSQL, Redis
from tests.support.store_driver import StoreDriver

REPEATS = 11
RUNS = 100
NOW = "(now() at time zone 'utc')"
PATHS = """
/ /schedules /schedules?cursor=.s-{middle} /schedules?search=nowhere /schedules/s-1
/schedules/s-1/edit /jobs /jobs?state=failed /jobs?state=cancelled /jobs?search=s-7
/jobs?search=shop /jobs?search=nowhere /jobs?cursor=5000 /jobs/job-1 /jobs/job-1?tab=items
/jobs/job-1?tab=items&cursor={deep} /jobs/job-1?tab=changes /jobs/job-1?tab=urls /domains
/domains?show=rules /domains?search=site-77 /domains/site-7.com /proxies /nodes /releases /alerts
/urls /api/jobs /api/jobs?state=failed /api/jobs?schedule=s-7 /api/jobs?spider=nowhere
/api/jobs?project=nowhere /api/schedules /api/coverage /api/coverage?cursor=s-{middle}
/api/coverage/s-7 /api/domains /api/proxies /api/nodes /api/projects /api/alerts /crawls
/daemonstatus.json /listjobs.json /metrics
"""


def make_template_rows(url: str) -> None:
    """Create one real row in each table, for `multiply` to copy."""
    with closing(Database(url)) as db:
        migrate(db)
        driver = StoreDriver(db)
        driver.now = datetime.now(UTC)
        driver.schedule("pattern", key="sku")
        driver.pass_time(hours=1)
        driver.cron()
        driver.start().succeed()


def multiply(sql: psycopg.Connection, table: str, count: int, **varied: str) -> None:
    """Copy the table's first row ``count`` times.

    ``varied`` gives SQL expressions for some columns. They may use the copy's number, n, from 1.
    """
    names = [column.name for column in Row.metadata.tables[table].columns]
    columns = ", ".join(f'"{name}"' for name in names)
    values = ", ".join(varied.get(name, f'pattern."{name}"') for name in names)
    source = f"(SELECT * FROM {table} LIMIT 1) pattern, generate_series(1, {count}) n"
    sql.execute(f"INSERT INTO {table} ({columns}) SELECT {values} FROM {source}")


def fill_database(url: str, schedules: int) -> None:
    jobs, large = schedules * RUNS, schedules * 100
    name, number = f"'s-' || (1 + (n - 1) % {schedules})", f"{jobs + 2} - n"
    ago = f"{NOW} - n * interval '1 hour' / {schedules}"
    state = "CASE WHEN n % 47 = 0 THEN 'failed' ELSE 'succeeded' END"
    times = dict.fromkeys(("planned_at", "as_of", "created_at", "not_before", "finished_at"), ago)
    with psycopg.connect(url, autocommit=True) as sql:
        sql.execute("SET synchronous_commit = off; SET maintenance_work_mem = '256MB'")
        indexes = drop_indexes(sql)
        multiply(sql, "schedules", schedules, name=name, next_at=f"{NOW} + interval '2 hours'")
        multiply(
            sql,
            "schedule_records",
            schedules,
            schedule=name,
            failures="(n % 470 = 0)::int",
            stale_at=f"{NOW} + interval '1 day'",
        )
        multiply(
            sql,
            "jobs",
            jobs,
            number=number,
            id="'job-' || n",
            schedule=name,
            state=state,
            series=f"'schedule:' || {name}",
            started_at=f"{ago} - interval '40s'",
            has_log="false",
            awaits_compaction="false",
            **times,
        )
        # Without these rows, the leader would be busy comparing all the jobs, as after an upgrade.
        multiply(sql, "comparisons", jobs, job_number=number, queue="NULL")
        multiply(sql, "attempts", jobs, id="'job-' || n || '-1'", job_number=number)
        multiply(
            sql,
            "ticks",
            jobs,
            schedule=name,
            planned_at=ago,
            job_id="'job-' || n",
            job_state=state,
            data="CASE WHEN n % 47 = 0 THEN 'none' ELSE 'complete' END",
        )
        fill_items(sql, jobs, large, schedules)
        line = "2027-01-01 00:00:00 [scrapy.core.engine] INFO: Crawled a page\n"
        sql.execute(
            "INSERT INTO log_chunks SELECT %s, n * %s, %s FROM generate_series(1, 64) n",
            (jobs + 1, size := 4096 * len(line), line.encode() * 4096),
        )
        sql.execute(f"UPDATE jobs SET has_log = true, log_size = {64 * size} WHERE id = 'job-1'")
        sql.execute(f"SELECT setval(pg_get_serial_sequence('jobs', 'number'), {jobs + 1})")
        for statement in (*indexes, "VACUUM ANALYZE", "CHECKPOINT"):
            sql.execute(statement)


def fill_items(sql: psycopg.Connection, jobs: int, large: int, schedules: int) -> None:
    """Give each of the last two jobs of s-1 a tenth of the items, and other jobs ten each."""
    data = """'{"sku": "' || n || '", "price": ' || n % 997 || '}'"""
    for number in (jobs + 1, jobs + 1 - schedules):
        multiply(
            sql,
            "items",
            large,
            job_number=str(number),
            position="n - 1",
            serial="n - 1",
            key="lpad(n::text, 8, '0')",
            data=data,
        )
        sql.execute(
            f"UPDATE jobs SET items = {large}, next_serial = {large} WHERE number = {number}"
        )
    multiply(
        sql,
        "items",
        8 * large,
        job_number="2 + (n - 1) / 10",
        position="(n - 1) % 10",
        serial="(n - 1) % 10",
        key="NULL",
        data=data,
    )


def drop_indexes(sql: psycopg.Connection) -> list[str]:
    """Return the SQL that recreates them, which is much quicker than updating them per row."""
    tables = "('jobs', 'attempts', 'ticks', 'items')"
    query = f"SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN {tables}"
    found = sql.execute(f"{query} AND starts_with(indexname, 'ix_')").fetchall()
    for name, _ in found:
        sql.execute(f"DROP INDEX {name}")
    return [definition for _, definition in found]


def fill_redis(url: str, domains: int) -> None:
    with redis.Redis.from_url(url) as client, client.pipeline(transaction=False) as batch:
        for number in range(domains):
            counts = {"successes": 1000, "blocks": number % 7, "latency": 200}
            batch.hset(f"{PREFIX}:domain:site-{number}.com:counts", mapping=counts)
            batch.zadd(RECENT, {f"site-{number}.com": time.time() - number})
        batch.execute()


def request_ms(cluster: Cluster, http: urllib3.PoolManager, path: str) -> float:
    began = time.perf_counter()
    reply = http.request("GET", cluster.urls[0] + path, redirect=False)
    assert reply.status == 200, (path, reply.status, reply.data[-500:])
    return 1000 * (time.perf_counter() - began)


def measure(cluster: Cluster, schedules: int) -> list[str]:
    for number in range(200):
        cluster.api.limit(f"site-{number}.com", rate="5/s")
    # The proxies need a real address, because the leader checks each one periodically.
    cluster.api.use_proxies(
        *(f"http://user-{n}:x@127.0.0.1:{cluster.ports[0]}" for n in range(1000))
    )
    http = urllib3.PoolManager(headers={"Authorization": f"Bearer {cluster.token}"})
    paths = PATHS.format(middle=schedules // 2, deep=schedules * 90).split()
    # The paths take turns, so that one burst of proxy checks cannot slow all requests for a path.
    rounds = [{path: request_ms(cluster, http, path) for path in paths} for _ in range(REPEATS)]
    times = {path: statistics.median(each[path] for each in rounds) for path in paths}
    slow = [path for path, ms in times.items() if ms >= 200 and path != "/metrics"]
    lines = [f"{ms:7.0f} ms  {path}" for path, ms in times.items()]
    return [*lines, f"Each page and list under 200 ms is {met_or_missed(not slow)}", *slow]


def steps_ms(url: str) -> dict[str, float]:
    """Return the store's median time for each step of a scheduled job."""
    times = defaultdict(list)

    def timed(name, step, *arguments):
        began, result = time.perf_counter(), step(*arguments)
        times[name].append(1000 * (time.perf_counter() - began))
        return result

    with closing(Database(url)) as db:
        migrate(db)
        driver = StoreDriver(db)
        driver.now = datetime.now(UTC)
        driver.schedule("timed", cron=None, every="1s")
        for _ in range(RUNS):
            timed("finding nothing due", driver.do, ticks.schedules_with_work)
            driver.pass_time(seconds=1)
            driver.check_in()
            timed("a tick", driver.cron)
            [assignment] = timed("choosing a node", driver.assign)
            running = timed("a claim", driver.claim, assignment.attempt_id)
            timed("an item, and the verdict", running.succeed)
    return {name: statistics.median(each) for name, each in times.items()}


def main(schedules: int) -> None:
    with PostgreSQL() as postgresql, Redis() as cache, tempfile.TemporaryDirectory() as folder:
        began, url = time.monotonic(), postgresql.new_database()
        make_template_rows(url)
        fill_database(url, schedules)
        fill_redis(cache.url, domains := schedules * 5 // 2)
        print(
            f"{schedules:,} schedules, {schedules * RUNS:,} jobs and ticks, {schedules * 1000:,} "
            f"items and {domains:,} domains, seeded in {time.monotonic() - began:.0f}s",
            flush=True,
        )
        stores = {"CRAWL_DATABASE_URL": url, "CRAWL_REDIS_URL": cache.url}
        with redirect_stdout(io.StringIO()), Cluster(Path(folder), **stores) as cluster:
            lines = measure(cluster, schedules)
        print("\n".join(lines))
        small = steps_ms(postgresql.new_database())
        for name, ms in steps_ms(url).items():
            print(f"{ms:7.1f} ms  {name}, against {small[name]:.1f} in an empty database")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
