"""The sites and schedules of a chaos run."""

import json
import time
import zlib
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count

from scheduler.local.eggs import built_in_egg
from tests.chaos.deployment import BROWSER, CANARY
from tests.support.hanging_pages import HangingSite
from tests.support.sites import Reply, Site, page, scripted
from tests.support.timed_site import TimedSite

PAGES = 25
PAGE_SECONDS = 0.1
FRONTIER_PAGES = 300
BROWSER_PAGES = 8
TASKS = 100
RATE, CONCURRENCY = 10, 4  # of the limited site, which two schedules keep busy
LIMITED_PAGES = 40
BYSTANDER_PAGES = 5
ARCHIVED = ("latest", "frontier")  # and incremental
KEYED = ("latest", "all", "frontier", "browser", "tasks")  # so their items are compacted
# Each schedule's interval in seconds. The first three are named after their catch_up setting.
SCHEDULES = {
    "latest": 5,
    "all": 13,
    "none": 7,
    "frontier": 11,
    "browser": 9,
    "tasks": 17,
    "limited-a": 8,
    "limited-b": 12,
    CANARY: 5,
}


@dataclass
class Plan:
    seconds: int
    first: datetime
    paused_after: datetime | None = None
    paused_by: datetime | None = None


class Workload:
    """Each site has an address of its own, and so is a domain of its own."""

    def __enter__(self):
        self._stack, addresses = ExitStack(), (f"10.99.0.{number}" for number in count(10))

        def start(kind):
            return self._stack.enter_context(closing(kind(next(addresses))))

        self.site, self.frontier_site, self.browser_site = (start(Site) for _ in range(3))
        self.limited_site, self.hostile_site = start(TimedSite), start(HangingSite)
        self.bystander_site = start(Site)
        """A good site that shares its jobs with the hostile one."""
        self.plans, self.events = {}, []
        self._add_pages()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self, api):
        api.deploy("testbed")
        api.deploy("crawlplatform", built_in_egg())
        api.limit(self.limited_site.server_address[0], rate=f"{RATE}/s", concurrency=CONCURRENCY)
        self.large_job = api.finish("bulky")["id"]
        """Its items are more than a connection's buffers hold."""
        for name, spec in self._specs().items():
            spec |= {"every": f"{SCHEDULES[name]}s", "incremental": name in ARCHIVED}
            spec |= {"project": "testbed", "retries": 3, "on_finish": f"{self.site.url}/hook"}
            if name in KEYED:
                spec |= {"key": "title", "volatile": ["attempt", "planned_at"]}
            schedule = api.call("PUT", f"/api/schedules/{name}", spec)
            self.plans[name] = Plan(SCHEDULES[name], datetime.fromisoformat(schedule["next_at"]))

    def _add_pages(self):
        self.titles = [str(number) for number in range(PAGES)]
        self.site.chain(PAGES)
        pages = self.site.pages | {"/shared": page("x"), "/detail": page("x")}
        self.site.pages = {path: partial(slowly, each) for path, each in pages.items()}
        self.site.pages["/hook"] = self._receive_webhook
        self.frontier_titles = self.frontier_site.web(FRONTIER_PAGES, seconds=PAGE_SECONDS)
        self.site.etag_of = self.frontier_site.etag_of = zlib.crc32
        for path in list(self.frontier_site.pages)[::10]:
            self.frontier_site.pages[path] = partial(with_minute, self.frontier_site.pages[path])
        self.browser_titles = self.titles[:BROWSER_PAGES]
        for number in range(BROWSER_PAGES):
            following = f'"/{number + 1}"' if number + 1 < BROWSER_PAGES else ""
            self.browser_site.pages[f"/{number}"] = scripted(f"show({number}, {following})")
        self.keys = [f"{number:03}" for number in range(TASKS)]
        self.limited_site.fill(LIMITED_PAGES, partial(slowly, page("x")))
        self.bystander_site.chain(BYSTANDER_PAGES)

    def _specs(self):
        def crawl(site, **keys):
            return {"spider": "stamped", "args": {"url": f"{site.url}/0"}, **keys}

        limited = {"sites": self.limited_site.url, "count": LIMITED_PAGES}
        tasks = {"tasks": [*self.keys[:20], "poison", *self.keys[20:]], "batch_size": 4}
        return {
            **{name: crawl(self.site, catch_up=name) for name in ("latest", "all", "none")},
            # Few requests at once, so that a job lasts through several faults.
            "frontier": crawl(self.frontier_site, workers=3, settings={"CONCURRENT_REQUESTS": 2}),
            "browser": crawl(self.browser_site, engine="auto", labels=[BROWSER]),
            "tasks": {"spider": "lookup", "args": {"url": self.site.url}, "workers": 2, **tasks},
            **{name: {"spider": "many", "args": limited} for name in ("limited-a", "limited-b")},
            # It needs no site, Redis or archive, and no fault strikes its node.
            CANARY: {"spider": "counting", "catch_up": "none", "labels": [CANARY]},
        }

    def _receive_webhook(self):
        with suppress(ValueError):  # the scheduler may be killed while it sends
            self.events.append(json.loads(self.site.current.body))
            return page("taken")
        return Reply(status=400)


def with_minute(get_reply):
    """Return a page that changes now and then, as some must for an incremental job."""
    return Reply(f"{get_reply().body}<!-- {time.monotonic() // 60} -->")


def slowly(reply):
    time.sleep(PAGE_SECONDS)
    return reply
