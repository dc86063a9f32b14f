"""Injects faults into a real cluster on PostgreSQL while its schedules fire.

The seed fixes the random choices, but not what the processes are doing when each fault strikes.
"""

import json
import random
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from crawlplatform.client import persist
from crawlplatform.errors import UnavailableError
from tests.chaos.audit import audit, leftovers
from tests.chaos.faults import FAULTS
from tests.support.cluster import Api, Cluster
from tests.support.servers import PostgreSQL, Redis
from tests.support.sites import Reply, Site, page, scripted
from tests.support.waiting import until

PAGES = 25
PAGE_SECONDS = 0.1
SECONDS_BETWEEN_FAULTS = (0.5, 4.5)
FRONTIER_PAGES = 300
BROWSER_PAGES = 8
TASKS = 100
# Each schedule's interval in seconds. The first three are named after their catch_up setting.
SCHEDULES = {"latest": 5, "all": 13, "none": 7, "frontier": 11, "browser": 9, "tasks": 17}
ARCHIVED = ("latest", "frontier")
SETTLE_SECONDS = 180


@dataclass
class Plan:
    seconds: int
    first: datetime
    paused_after: datetime | None = None
    paused_by: datetime | None = None


@dataclass
class Result:
    faults: Counter
    checked: Counter
    violations: list


def run_chaos(folder, *, faults, seed):
    with (
        PostgreSQL() as database,
        Redis() as redis,
        closing(Site()) as site,
        closing(Site()) as frontier_site,
    ):
        env = {"CRAWL_DATABASE_URL": database.new_database(), "CRAWL_LOST_AFTER": "3s"}
        with Cluster(folder, schedulers=2, CRAWL_REDIS_URL=redis.url, **env) as cluster:
            run = ChaosRun(cluster, database, redis, site, frontier_site, seed)
            run.prepare()
            injected = run.inject_faults(faults)
            run.settle()
            violations, checked = audit(run)
            return Result(injected, checked, violations)


class ChaosRun:
    def __init__(self, cluster, database, redis, site, frontier_site, seed):
        self.cluster, self.database, self.redis, self.site = cluster, database, redis, site
        self.frontier_site = frontier_site
        self.random = random.Random(seed)
        self.impatient_api = Api(cluster.urls, cluster.token, timeout=0.5)
        self.titles = [str(number) for number in range(PAGES)]
        self.plans = {}
        self.events = []
        self._recoveries = []

    def is_available(self, candidate):
        """Return whether this target is free of faults at the moment."""
        return all(candidate not in recovery.targets for recovery in self._recoveries)

    def pick(self, candidates):
        available = list(filter(self.is_available, candidates))
        return self.random.choice(available) if available else None

    def prepare(self):
        for name in ("a", "b", "c"):
            self.cluster.add_node(name, slots=3)
        self.cluster.api.deploy("testbed")
        args = {"url": self.site.chain(PAGES)}
        self.site.pages = {path: partial(slowly, each) for path, each in self.site.pages.items()}
        self.frontier_titles = self.frontier_site.web(FRONTIER_PAGES, seconds=PAGE_SECONDS)
        shared = {"workers": 3, "args": {"url": f"{self.frontier_site.url}/0"}}
        shared["settings"] = {"CONCURRENT_REQUESTS": 2}  # so that it lasts through several faults
        self.browser_titles = self.titles[:BROWSER_PAGES]
        for number in range(BROWSER_PAGES):
            following = f'"/rendered/{number + 1}"' if number + 1 < BROWSER_PAGES else ""
            self.site.pages[f"/rendered/{number}"] = scripted(f"show({number}, {following})")
        # "localhost" is a separate domain, so the cluster learns to use the browser only there.
        rendered = {"url": f"{self.site.url.replace('127.0.0.1', 'localhost')}/rendered/0"}
        extras = {"frontier": shared, "browser": {"engine": "auto", "args": rendered}}
        self.site.pages |= {path: partial(slowly, page("x")) for path in ("/shared", "/detail")}
        self.keys = [f"{number:03}" for number in range(TASKS)]
        bulk = {"spider": "lookup", "args": {"url": self.site.url}, "workers": 2, "batch_size": 4}
        extras["tasks"] = bulk | {"tasks": [*self.keys[:20], "poison", *self.keys[20:]]}
        self.site.pages["/hook"] = self._receive_webhook
        for name, seconds in SCHEDULES.items():
            spec = {"project": "testbed", "spider": "stamped", "args": args, "retries": 3}
            spec |= {"every": f"{seconds}s", "on_finish": f"{self.site.url}/hook"}
            spec["archive"] = name in ARCHIVED
            spec |= extras.get(name, {"catch_up": name})
            schedule = self.cluster.api.call("PUT", f"/api/schedules/{name}", spec)
            self.plans[name] = Plan(seconds, datetime.fromisoformat(schedule["next_at"]))

    def inject_faults(self, count):
        injected, upcoming = Counter(), []
        while injected.total() < count:
            self._wait_and_recover(self.random.uniform(*SECONDS_BETWEEN_FAULTS) if upcoming else 0)
            if not upcoming:  # Drawing without replacement gives even a short run many kinds.
                upcoming = self.random.sample(
                    list(FAULTS), sum(FAULTS.values()), counts=FAULTS.values()
                )
            fault = upcoming.pop()
            if recovery := fault(self):
                self._recoveries.append(recovery)
                injected[fault.__name__] += 1
        return injected

    def settle(self):
        """Undo the remaining faults, pause the schedules, and wait for all work to end."""
        while self._recoveries:
            self._wait_and_recover(0.1)
        api = self.cluster.api
        for url in self.cluster.urls:
            self.cluster.wait_for_scheduler(url)
        for name, plan in self.plans.items():
            plan.paused_after = datetime.now(UTC)
            persist(partial(api.call, "POST", f"/api/schedules/{name}/pause"))
            plan.paused_by = datetime.now(UTC)

        def settled():
            with suppress(UnavailableError):
                status = api.get("/daemonstatus.json")
                left_over = leftovers(self.cluster) or self.redis.keys("crawl:*:job:*")
                unsent = status["finished"] - len({event["job"] for event in self.events})
                return not (status["pending"] or status["running"] or left_over or unsent)
            return False

        with suppress(AssertionError):  # the audit says what never settled
            until(settled, seconds=SETTLE_SECONDS)

    def _receive_webhook(self):
        with suppress(ValueError):  # the scheduler may be killed while it sends
            self.events.append(json.loads(self.site.current.body))
            return page("taken")
        return Reply(status=400)

    def _wait_and_recover(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for recovery in [recovery for recovery in self._recoveries if recovery.is_due()]:
                recovery.apply()
                self._recoveries.remove(recovery)
            time.sleep(0.05)


def slowly(reply):
    time.sleep(PAGE_SECONDS)
    return reply
