"""Keeps a page that overloads the whole browser from doing so again to other pages.

Nothing shows which of the open pages was the cause. So a domain that has lost two pages to
overloads, with no page loaded in between, is a suspect. Suspects' pages are loaded one at a time in
a separate browser, until one of them does no harm there.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from scrapy import Request

from crawlplatform.throttle.waiting import WaitingRequests

POLL_SECONDS = 0.05
ISOLATE_AFTER = 2  # overloads


class Suspects:
    def __init__(self, waiting: WaitingRequests) -> None:
        self._waiting = waiting
        self._overloads: Counter[str] = Counter()
        self._is_isolating = False

    def __contains__(self, domain: str) -> bool:
        return self._overloads[domain] >= ISOLATE_AFTER

    def record_overload(self, domain: str) -> None:
        self._overloads[domain] += 1

    def clear(self, domain: str) -> None:
        del self._overloads[domain]

    @asynccontextmanager
    async def isolate(self, request: Request, domain: str) -> AsyncIterator[bool]:
        """Yield True once the request may use the separate browser, or False if it need not."""
        if domain in self:
            with self._waiting.waiting_for(domain):
                while self._is_isolating and domain in self:
                    self._waiting.check_open(request)
                    await asyncio.sleep(POLL_SECONDS)
        if domain not in self:
            yield False
            return
        self._is_isolating = True
        try:
            yield True
        finally:
            self._is_isolating = False
