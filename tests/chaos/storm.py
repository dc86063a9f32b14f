"""A seeded, bounded run of faults against real processes on PostgreSQL, while schedules fire.

The seed fixes the random choices. What the processes are doing at each is up to the machine.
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
from tests.chaos.audit import audit, leftovers, moment
from tests.chaos.faults import FAULTS
from tests.support.cluster import Api, Cluster
from tests.support.servers import PostgreSQL, Redis
from tests.support.sites import Reply, Site, page, scripted
from tests.support.waiting import until

PAGES = 25
PAGE_SECONDS = 0.1
SECONDS_BETWEEN_FAULTS = (0.5, 4.5)
WEB_PAGES = 300
BROWSER_PAGES = 8
TASKS = 100
# The interval in seconds. The first three are named for their catch_up.
SCHEDULES = {"latest": 5, "all": 13, "none": 7, "frontier": 11, "browser": 9, "tasks": 17}
ARCHIVED = ("latest", "frontier")
CALM_SECONDS = 180


@dataclass
class Plan:
    seconds: int
    first: datetime
    paused_after: datetime | None = None
    paused_by: datetime | None = None


@dataclass
class Result:
    faults: Counter
    seen: Counter
    violations: list


def run_storm(folder, *, faults, seed):
    with (
        PostgreSQL() as database,
        Redis() as redis,
        closing(Site()) as site,
        closing(Site()) as web,
    ):
        env = {"CRAWL_DATABASE_URL": database.new_database(), "CRAWL_LOST_AFTER": "3s"}
        with Cluster(folder, schedulers=2, CRAWL_REDIS_URL=redis.url, **env) as cluster:
            storm = Storm(cluster, database, redis, site, web, seed)
            storm.prepare()
            dealt = storm.rage(faults)
            storm.calm()
            violations, seen = audit(storm)
            return Result(dealt, seen, violations)


class Storm:
    def __init__(self, cluster, database, redis, site, web, seed):
        self.cluster, self.database, self.redis, self.site = cluster, database, redis, site
        self.web = web
        self.chance = random.Random(seed)
        self.quick = Api(cluster.urls, cluster.token, timeout=0.5)
        self.truth = [str(number) for number in range(PAGES)]
        self.plans = {}
        self.events = []
        self._cures = []

    def is_well(self, candidate):
        return all(candidate not in cure.victims for cure in self._cures)

    def pick(self, candidates):
        well = list(filter(self.is_well, candidates))
        return self.chance.choice(well) if well else None

    def prepare(self):
        for name in ("a", "b", "c"):
            self.cluster.add_node(name, slots=3)
        self.cluster.api.deploy("testbed")
        args = {"url": self.site.chain(PAGES)}
        self.site.pages = {path: partial(slowly, each) for path, each in self.site.pages.items()}
        self.web_truth = self.web.web(WEB_PAGES, seconds=PAGE_SECONDS)
        shared = {"workers": 3, "args": {"url": f"{self.web.url}/0"}}
        shared["settings"] = {"CONCURRENT_REQUESTS": 2}  # so that it lasts through several faults
        self.browser_truth = self.truth[:BROWSER_PAGES]
        for number in range(BROWSER_PAGES):
            following = f'"/drawn/{number + 1}"' if number + 1 < BROWSER_PAGES else ""
            self.site.pages[f"/drawn/{number}"] = scripted(f"show({number}, {following})")
        # By name, so that what the cluster learns of it is not for the other sites too.
        drawn = {"url": f"{self.site.url.replace('127.0.0.1', 'localhost')}/drawn/0"}
        extras = {"frontier": shared, "browser": {"engine": "auto", "args": drawn}}
        self.site.pages |= {path: partial(slowly, page("x")) for path in ("/shared", "/detail")}
        self.keys = [f"{number:03}" for number in range(TASKS)]
        bulk = {"spider": "lookup", "args": {"url": self.site.url}, "workers": 2, "batch_size": 4}
        extras["tasks"] = bulk | {"tasks": [*self.keys[:20], "poison", *self.keys[20:]]}
        self.site.pages["/hook"] = self._hear
        for name, seconds in SCHEDULES.items():
            spec = {"project": "testbed", "spider": "stamped", "args": args, "retries": 3}
            spec |= {"every": f"{seconds}s", "on_finish": f"{self.site.url}/hook"}
            spec["archive"] = name in ARCHIVED
            spec |= extras.get(name, {"catch_up": name})
            schedule = self.cluster.api.call("PUT", f"/api/schedules/{name}", spec)
            self.plans[name] = Plan(seconds, moment(schedule["next_at"]))

    def rage(self, count):
        dealt, deck = Counter(), []
        while dealt.total() < count:
            self._tend(self.chance.uniform(*SECONDS_BETWEEN_FAULTS) if deck else 0)
            if not deck:  # dealt like cards, so that even a short storm has many kinds
                deck = self.chance.sample(
                    list(FAULTS), sum(FAULTS.values()), counts=FAULTS.values()
                )
            fault = deck.pop()
            if cure := fault(self):
                self._cures.append(cure)
                dealt[fault.__name__] += 1
        return dealt

    def calm(self):
        while self._cures:
            self._tend(0.1)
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
                debris = leftovers(self.cluster) or self.redis.keys("crawl:*:job:*")
                owed = status["finished"] - len({event["job"] for event in self.events})
                return not (status["pending"] or status["running"] or debris or owed)
            return False

        with suppress(AssertionError):  # the audit says what never settled
            until(settled, seconds=CALM_SECONDS)

    def _hear(self):
        with suppress(ValueError):  # its sender may be killed in the middle
            self.events.append(json.loads(self.site.current.body))
            return page("taken")
        return Reply(status=400)

    def _tend(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for cure in [cure for cure in self._cures if cure.is_due()]:
                cure.apply()
                self._cures.remove(cure)
            time.sleep(0.05)


def slowly(reply):
    time.sleep(PAGE_SECONDS)
    return reply
