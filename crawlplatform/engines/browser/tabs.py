"""Limits the number of open pages, without letting one domain's pages block the others.

A page that waits for its domain's limit, or has stalled, does not count towards the limit. So that
such pages cannot fill the browser either, its last places are kept for domains that have no page.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from crawlplatform.context import CrawlContext
from crawlplatform.engines.browser.page_session import PageSession
from crawlplatform.throttle import project_limits
from crawlplatform.throttle.waiting import STUCK_SECONDS

POLL_SECONDS = 0.05
SLOW_SECONDS = 10
# Counting the pages that wait or have stalled, the browser holds this many times the limit.
TOTAL_FACTOR = 3


@dataclass(eq=False)
class Tab:
    request: Request
    domain: str
    session: PageSession | None = None

    @property
    def is_stuck(self) -> bool:
        """Whether the page has been waiting for its domain's limit for a while."""
        since = self.session.throttle.waiting_since if self.session else None
        return since is not None and time.monotonic() - since > STUCK_SECONDS

    @property
    def is_stalled(self) -> bool:
        """Whether none of the page's requests has moved for a while, or it is taking long."""
        if not (self.session and self.session.has_begun):  # until then, only the browser is slow
            return False
        silence = time.monotonic() - self.session.active_at
        return silence > STUCK_SECONDS or self.session.seconds_used > SLOW_SECONDS


class TabLimiter:
    def __init__(self, context: CrawlContext, has_spare_memory: Callable[[], bool]) -> None:
        self._context, self._has_spare_memory = context, has_spare_memory
        self._max_pages = max(1, context.crawler.settings.getint("CRAWL_BROWSER_PAGES"))
        self._open: set[Tab] = set()
        self._queue: list[Tab] = []

    @asynccontextmanager
    async def open(self, request: Request, domain: str) -> AsyncIterator[Tab]:
        tab = Tab(request, domain)
        try:
            if is_robots_txt(request):  # the open pages may be waiting for it
                self._open.add(tab)
            else:
                await self._wait_for_room(tab)
            yield tab
        finally:
            self._open.discard(tab)

    async def _wait_for_room(self, tab: Tab) -> None:
        self._queue.append(tab)
        try:
            self._admit()
            if tab in self._open:
                return
            with self._context.waiting.waiting_for(tab.domain):
                while tab not in self._open:
                    self._context.waiting.check_open(tab.request)
                    await asyncio.sleep(POLL_SECONDS)
                    if self._queue and tab is self._queue[0]:  # it polls for the whole queue
                        self._admit()
        finally:
            if tab in self._queue:
                self._queue.remove(tab)

    def _admit(self) -> None:
        """Open waiting tabs: first those whose domain has the fewest open, then the oldest."""
        while self._has_room():
            counts = Counter(tab.domain for tab in self._open)
            in_turn = sorted(self._queue, key=lambda tab: counts[tab.domain])
            if (tab := next(filter(self._domain_has_room, in_turn), None)) is None:
                return
            self._queue.remove(tab)
            self._open.add(tab)

    def _has_room(self) -> bool:
        counted = [tab for tab in self._open if not tab.is_stuck]
        if self._has_spare_memory():
            counted = [tab for tab in counted if not tab.is_stalled]
        return len(counted) < self._max_pages and len(self._open) < TOTAL_FACTOR * self._max_pages

    def _domain_has_room(self, tab: Tab) -> bool:
        same_domain = [each for each in self._open if each.domain == tab.domain]
        return not same_domain or (
            len(self._open) < (TOTAL_FACTOR - 1) * self._max_pages
            and len(same_domain) < self._context.config.rules.limit_of(tab.domain).concurrency
            and len(same_domain) < project_limits.concurrency(self._context.crawler, tab.request)
            and not any(each.is_stuck for each in same_domain)
        )


def is_robots_txt(request: Request) -> bool:
    return request.callback is NO_CALLBACK and bool(request.meta.get("dont_obey_robotstxt"))
