"""Limits the number of open pages, without letting a slow domain's pages block the others."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from scrapy import Request
from scrapy.http.request import NO_CALLBACK

from crawlplatform.context import CrawlContext
from crawlplatform.engines.browser.page_session import PageSession
from crawlplatform.throttle import project_limits
from crawlplatform.throttle.waiting import STUCK_SECONDS

POLL_SECONDS = 0.05
WAITING_FACTOR = 3  # counting pages that wait for their domain, up to this times the limit


@dataclass(eq=False)
class Tab:
    domain: str
    session: PageSession | None = None

    @property
    def is_stuck(self) -> bool:
        since = self.session.throttle.waiting_since if self.session else None
        return since is not None and time.monotonic() - since > STUCK_SECONDS


class TabLimiter:
    def __init__(self, context: CrawlContext) -> None:
        self._crawler, self._waiting, self._config = (
            context.crawler,
            context.waiting,
            context.config,
        )
        self._max_pages = max(1, context.crawler.settings.getint("CRAWL_BROWSER_PAGES"))
        self._open: set[Tab] = set()

    @asynccontextmanager
    async def open(self, request: Request, domain: str) -> AsyncIterator[Tab]:
        if not self._has_room(request, domain):
            with self._waiting.waiting_for(domain):
                while not self._has_room(request, domain):
                    self._waiting.check_open(request)
                    await asyncio.sleep(POLL_SECONDS)
        self._open.add(tab := Tab(domain))
        try:
            yield tab
        finally:
            self._open.remove(tab)

    def _has_room(self, request: Request, domain: str) -> bool:
        if request.callback is NO_CALLBACK and request.meta.get("dont_obey_robotstxt"):
            return True  # it is robots.txt, for which the open pages may be waiting
        same_domain = [tab for tab in self._open if tab.domain == domain]
        return (
            len(same_domain) < self._config.rules.limit_of(domain).concurrency
            and len(same_domain) < project_limits.concurrency(self._crawler, request)
            and not any(tab.is_stuck for tab in same_domain)
            and sum(not tab.is_stuck for tab in self._open) < self._max_pages
            and len(self._open) < WAITING_FACTOR * self._max_pages
        )
