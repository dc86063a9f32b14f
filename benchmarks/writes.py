"""Whether large changes hold up the lease, or a schedule that fires every 5 s.

python -m benchmarks.writes [apply] [retry] [revisit] [redis] [postgresql | mariadb]
"""

import json
import os
import random
import secrets
import signal
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from itertools import pairwise

import psutil
from sqlalchemy import insert, select, update

from benchmarks.measuring import cpu_seconds, platform, wait_for_success
from scheduler.store import batches
from scheduler.store.database import Database
from scheduler.store.results import series
from scheduler.store.tables import Item, Job, LeaseRow, TaskState, Tick
from scheduler.store.tasks import task_lists, visits
from tests.support.servers import MariaDB, PostgreSQL
from tests.support.sites import Site, page

SCHEDULES = 10_000
ITEMS = TASKS = 1_000_000
FROZEN_SECONDS = 30
SERVERS = {"postgresql": PostgreSQL, "mariadb": MariaDB}


class Bench:
    def __init__(self, cluster, site):
        self.cluster, self.api, self.site = cluster, cluster.api, site
        url = cluster.env.get("CRAWL_DATABASE_URL", f"sqlite:///{cluster.folder}/crawl.db")
        self.db = Database(url)
        site.pages["/"] = page("One")
        self.spec = {"project": "peer", "spider": "one", "args": {"url": site.url}}
        self.frequent = self.spec | {"every": "5s"}
        self.api.call("PUT", "/api/schedules/frequent", self.frequent)

    @contextmanager
    def watching(self, what):
        """Print what became of the lease and the ticks while the block ran."""
        leases, done, scheduler = {}, threading.Event(), self.cluster.schedulers[0].process.pid

        def watch():
            while not done.wait(0.2):
                with self.db.read() as tx:
                    lease = tx.get(LeaseRow, "leader")
                    leases[lease.expires_at] = lease.epoch

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        time.sleep(2)
        with self.db.read() as tx:
            since, began, cpu = tx.now, time.monotonic(), cpu_seconds(scheduler)
        yield
        took, cpu = time.monotonic() - began, cpu_seconds(scheduler) - cpu
        time.sleep(7)
        done.set()
        watcher.join()
        with self.db.read() as tx:
            own = (Tick.schedule == "frequent", Tick.planned_at >= since)
            query = select(Tick, Job.created_at).outerjoin(Job, Job.id == Tick.job_id).where(*own)
            ticks = tx.execute(query).all()
        delay = max((at - tick.planned_at).total_seconds() for tick, at in ticks if at)
        gap = max((later - earlier).total_seconds() for earlier, later in pairwise(leases))
        print(
            f"  {what}: {took:.1f} s, {cpu:.1f} CPU s; the lease was lost "
            f"{len(set(leases.values())) - 1} times, with at most {gap:.1f} s between renewals; "
            f"ticks {dict(Counter(tick.state.value for tick, _ in ticks))}, "
            f"queued at most {delay:.1f} s late"
        )


def apply(bench):
    """The frequent schedule is in the file too, and changes when the others do."""

    def file(minute, **changed):
        rare = bench.spec | changed | {"cron": f"{minute} 0 29 2 *", "fresh_within": f"{minute}d"}
        specs = {f"s{number}": rare for number in range(SCHEDULES)}
        return {"schedules": specs | {"frequent": bench.frequent | changed}}

    for what, contents in (
        ("all new", file(1)),
        ("all changed", file(2, priority=1)),
        ("none changed", file(2, priority=1)),
        ("all removed", {"schedules": {"frequent": bench.frequent}}),
    ):
        with bench.watching(f"Applying {SCHEDULES:,} schedules, {what}"):
            bench.api.call("POST", "/api/apply?prune=true", contents)


def retry(bench):
    """Give a running job its items through SQL, since crawling them would take much longer."""
    args = {"url": f"{bench.site.url}/slow"}
    bench.site.pages["/slow"] = lambda: bench.site.opened.wait(600) and page("Slow")
    spec = {"args": args, "key": "title", "settings": {"DOWNLOAD_TIMEOUT": 600}}
    job_id = bench.api.submit("one", project="peer", retries=1, **spec)
    bench.api.running(job_id)
    with bench.db.read() as tx:
        job = tx.find(Job, Job.id == job_id)
    for first in range(0, ITEMS, 5000):
        rows = [_item(job.number, position) for position in range(first, first + 5000)]
        with bench.db.write() as tx:
            tx.connection().execute(insert(Item), rows)
            counts = dict.fromkeys(("items", "next_serial"), first + len(rows))
            tx.execute(update(Job).where(Job.id == job_id).values(counts))
        time.sleep(0.1)
    with bench.watching(f"Retrying a job with {ITEMS:,} items"):
        os.kill(bench.api.running(job_id)["pid"], signal.SIGKILL)
        bench.site.opened.set()
        assert wait_for_success(bench.api, job_id)["items"] == 1


def _item(job_number, position):
    key = secrets.token_hex(16)
    place = {"job_number": job_number, "unit": "", "position": position, "serial": position}
    return place | {"key": key, "data": json.dumps({"title": key, "text": "x" * 200})}


def revisit(bench):
    """Give each task a history through SQL, since visiting them would take days."""
    chance, name = random.Random(1), "large"
    keys = [f"http://127.0.0.1:1/{number}" for number in range(TASKS)]
    task_lists.save(bench.db.write, name, ((key, {}) for key in keys), temporary=False)
    for some in batches.split(keys, 5000):
        with bench.db.write() as tx:
            tx.connection().execute(insert(TaskState), [_state(tx, name, k, chance) for k in some])
    spec = {"spider": "page", "tasks": name, "cron": "@yearly", "labels": ["nowhere"]}
    bench.api.call("PUT", f"/api/schedules/{name}", spec | {"revisit": {"share": 0.1}})
    scheduler, peak = psutil.Process(bench.cluster.schedulers[0].process.pid), 0
    with bench.watching(f"Choosing a tenth of {TASKS:,} tasks"):
        job_id = bench.api.call("POST", f"/api/schedules/{name}/run")["id"]
        while bench.api.job(job_id)["tasks"]["queued"] == TASKS:
            peak = max(peak, scheduler.memory_info().rss)
            time.sleep(0.2)
    print(f"    The scheduler had at most {peak >> 20}MB")


def _state(tx, schedule, key, chance):
    name, days = series.for_schedule(schedule), timedelta(days=chance.randint(1, 30))
    place = {"task": visits.number_of(name, key), "series": name, "job_number": 0}
    seen = {"visits": 9, "visits_with_change": 0, "changes": chance.randrange(9), "period": 8e6}
    return place | seen | {"key_digest": task_lists.digest_of(key), "visited_at": tx.now - days}


def redis(bench):
    """The frequent schedule's own jobs wait for Redis too, so its ticks are skipped."""
    api, slowest = bench.api, 0
    with bench.watching(f"Six frontier jobs starting, Redis frozen for {FROZEN_SECONDS} s"):
        bench.cluster.redis.process.send_signal(signal.SIGSTOP)
        thaw_at = time.monotonic() + FROZEN_SECONDS
        ids = [api.submit(**bench.spec, resume=True, retries=2) for _ in range(6)]
        while (began := time.monotonic()) < thaw_at:
            api.call("PUT", "/api/projects/peer/secrets/UNRELATED", {"value": "a value"})
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.5)
        messages = {api.job(each)["message"] for each in ids}
        bench.cluster.redis.process.send_signal(signal.SIGCONT)
    for each in ids:
        wait_for_success(api, each)
    print(f"    The slowest unrelated write took {slowest:.2f} s. The jobs said: {messages}")


def main(*names):
    parts = [part for part in (apply, retry, revisit, redis) if part.__name__ in names]
    server = next((name for name in names if name in SERVERS), None)
    print(f"\nLarge writes, on {server or 'sqlite'}")
    for part in parts or (apply, retry, redis):
        with ExitStack() as stack:
            env = {}
            if server:
                env["CRAWL_DATABASE_URL"] = stack.enter_context(SERVERS[server]()).new_database()
            cluster = stack.enter_context(platform(**env))
            part(Bench(cluster, stack.enter_context(closing(Site()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
