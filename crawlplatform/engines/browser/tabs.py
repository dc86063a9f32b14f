"""Bounds how many pages are open, without letting a slow domain's keep out the others'."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from crawlplatform.context import CrawlContext
from crawlplatform.engines.browser.page_session import Visit
from crawlplatform.throttle.waiting import STUCK_SECONDS

POLL_SECONDS = 0.05
SPARE = 3  # times the limit, for pages that wait for their domain


@dataclass(eq=False)
class Tab:
    domain: str
    visit: Visit | None = None

    @property
    def is_stuck(self) -> bool:
        since = self.visit.escort.waiting_since if self.visit else None
        return since is not None and time.monotonic() - since > STUCK_SECONDS


class Tabs:
    def __init__(self, context: CrawlContext) -> None:
        self._waiting, self._config = context.waiting, context.config
        self._most = max(1, context.crawler.settings.getint("CRAWL_BROWSER_PAGES"))
        self._open: set[Tab] = set()

    @asynccontextmanager
    async def open(self, domain: str) -> AsyncIterator[Tab]:
        if not self._has_room(domain):
            with self._waiting.waiting_for(domain):
                while not self._has_room(domain):
                    self._waiting.check_open()
                    await asyncio.sleep(POLL_SECONDS)
        self._open.add(tab := Tab(domain))
        try:
            yield tab
        finally:
            self._open.remove(tab)

    def _has_room(self, domain: str) -> bool:
        own = [tab for tab in self._open if tab.domain == domain]
        return (
            len(own) < self._config.rules.limit_of(domain).concurrency
            and not any(tab.is_stuck for tab in own)
            and sum(not tab.is_stuck for tab in self._open) < self._most
            and len(self._open) < SPARE * self._most
        )
