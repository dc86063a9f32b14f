"""How long crowds of callers hold up the lease, ticks, heartbeats and other users, on SQLite.

python -m benchmarks.callers [CROWD[+CROWD]...]
"""

import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime

import psutil

from benchmarks.measuring import MB, platform, wait_for_success
from crawlplatform.errors import CrawlError
from crawlplatform.protocol import PREFIX
from scheduler.store.auth.tokens import digest
from tests.support import crowds
from tests.support.sites import Site
from tests.support.waiting import until

SECONDS = 20
CSV_EXPORT = "/api/jobs/bulky/export?format=csv"
SIGNS_OF_LIFE = {
    "lease": "SELECT expires_at FROM lease WHERE name = 'leader'",
    "node": "SELECT seen_at FROM nodes",
    "attempt": "SELECT progressed_at FROM attempts WHERE id = 'chatty'",
}
PROBES = {"/health": "/health", "another user": "/api/jobs?limit=1"}


# Each function takes the cluster and the URL of a page to crawl.
CROWDS = {
    "urls": lambda c, page: crowds.url_callers(c.urls[0], c.token, page),
    "impatient-urls": lambda c, page: crowds.url_callers(c.urls[0], c.token, page, polite=False),
    "readers": lambda c, _: crowds.stalled_readers(c.urls[0], c.token, "/api/jobs/bulky/items"),
    "followers": lambda c, _: crowds.log_followers(c.urls[0], c.token, "chatty"),
    "exports": lambda c, _: crowds.readers(c.urls[0], c.token, CSV_EXPORT, 300),
    "senders": lambda c, _: crowds.stalled_senders(c.urls[0], c.token, size=1000),
    "dashboard": lambda c, _: crowds.readers(c.urls[0], c.token, "/"),
    "lists": lambda c, _: crowds.readers(c.urls[0], c.token, "/api/jobs"),
    "health": lambda c, _: crowds.readers(c.urls[0], "", "/health"),
    "no-token": lambda c, _: crowds.readers(c.urls[0], "", "/api/jobs", polite=False),
    "idle-workers": lambda c, page: idle_workers(c, page),
}


@contextmanager
def idle_workers(cluster, page_url, size=100):
    """Make one real attempt's long poll from ``size`` connections, without that many processes."""
    cluster.api.call("POST", "/crawl", {"url": page_url})
    [job] = cluster.api.all("/api/jobs", spider="page", limit=1)
    cluster.api.wait(job["id"], lambda job: not (job["tasks"]["queued"] or job["tasks"]["running"]))
    attempt = cluster.api.running(job["id"])
    psutil.Process(attempt["pid"]).suspend()
    with closing(sqlite3.connect(cluster.folder / "crawl.db", timeout=60)) as db, db:
        db.execute(
            "UPDATE attempts SET token_digest = ? WHERE id = ?", (digest("t"), attempt["id"])
        )
    path = f"{PREFIX}/attempts/{attempt['id']}/tasks"
    with crowds.readers(cluster.urls[0], "t", path, size) as crowd:
        yield crowd


class Observer:
    """Reads the database's file, so that it sees the same however busy the scheduler is."""

    def __init__(self, cluster):
        self.db = sqlite3.connect(cluster.folder / "crawl.db")
        self.scheduler = psutil.Process(cluster.schedulers[0].process.pid)
        self.user = cluster.api.with_token(cluster.api.new_token("read"))
        self.longest = Counter()

    def watch(self):
        deadline, changed = time.monotonic() + SECONDS, {}
        probes = [threading.Thread(target=self._probe, args=(name, deadline)) for name in PROBES]
        for probe in probes:
            probe.start()
        while (now := time.monotonic()) < deadline:
            for name, query in SIGNS_OF_LIFE.items():
                since = changed.setdefault((name, self.db.execute(query).fetchone()), now)
                self.longest[name] = max(self.longest[name], now - since)
            self.longest["MB"] = max(self.longest["MB"], self.scheduler.memory_info().rss / MB)
            time.sleep(0.1)
        for probe in probes:
            probe.join()

    def _probe(self, name, deadline):
        while (began := time.monotonic()) < deadline:
            with suppress(CrawlError):
                self.user.send("GET", PROBES[name], timeout=2 * SECONDS)
            self.longest[name] = max(self.longest[name], time.monotonic() - began)
            time.sleep(0.5)

    def longest_until(self, column):
        """Return the most seconds from a window's time until its job's ``column``."""
        query = f"SELECT planned_at, {column} FROM jobs WHERE schedule = 'often'"
        times = (map(datetime.fromisoformat, row) for row in self.db.execute(query) if all(row))
        return max(((then - planned).total_seconds() for planned, then in times), default=0)


def measure(name):
    with closing(Site()) as site, platform(CRAWL_ALLOW_NETWORKS="127.0.0.1") as cluster:
        api = cluster.api
        api.deploy("testbed")
        api.limit("127.0.0.1", rate="10/s")
        wait_for_success(api, api.submit("bulky", id="bulky"))
        api.running(api.submit("chatty", id="chatty"), items=1)
        often = {"project": "testbed", "spider": "counting", "every": "5s"}
        api.call("PUT", "/api/schedules/often", often)
        observer = Observer(cluster)
        with ExitStack() as stack:
            started = [
                stack.enter_context(CROWDS[each](cluster, site.url)) for each in name.split("+")
            ]
            cpu, began = sum(observer.scheduler.cpu_times()[:2]), time.monotonic()
            observer.watch()
            cpu = (sum(observer.scheduler.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
        until(api.is_healthy)
        time.sleep(2)
        ticks = Counter(each["outcome"] for each in api.all("/api/coverage/often"))
        leases = cluster.schedulers[0].log.read_text().count("in epoch")
        print(f"{name}: {dict(sum((each.statuses for each in started), Counter()))}")
        print(
            "  at most:", ", ".join(f"{key} {value:.1f}" for key, value in observer.longest.items())
        )
        print(
            f"  {cpu:.2f} cores; lease lost {leases - 1} times; ticks {dict(ticks)}, "
            f"queued up to {observer.longest_until('created_at'):.1f} s late, "
            f"finished within {observer.longest_until('finished_at'):.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    for each in sys.argv[1:] or CROWDS:
        measure(each)
