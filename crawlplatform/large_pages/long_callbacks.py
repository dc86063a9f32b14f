"""Keeps pages flowing while callbacks yield very many requests, as those of sitemaps do.

Scrapy sends no request while the bodies in its callbacks add up to SCRAPER_SLOT_MAX_ACTIVE_SIZE,
which is 5MB. That is meant for slow pipelines, but two large sitemaps also reach it.
"""

from collections import Counter
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlplatform import scrapy_internals
from crawlplatform.context import Component
from crawlplatform.protocol import MB

MANY_REQUESTS = 500
MAX_EXEMPT_BYTES = 96 * MB


class LongCallbacks(Component):
    """Stops counting a body toward that size once its callback has yielded many requests."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._requests: Counter[object] = Counter()
        self._exempt_bytes = 0
        crawler.signals.connect(self._install_hooks, signals.spider_opened)

    def _install_hooks(self) -> None:
        scrapy_internals.hook_spider_output(self._crawler, self._count)
        scrapy_internals.hook_downloader_output(self._crawler, self._scrape)

    def _count(self, original: Any, output: object, result: object) -> Any:
        if isinstance(output, Request) and isinstance(result, Response):
            self._requests[result] += 1
            if self._requests[result] == MANY_REQUESTS:
                self._exempt(len(result.body))
        return original(output, result)

    def _scrape(self, original: Any, result: object, request: Request) -> Any:
        scraped = original(result, request)
        return scraped.addBoth(self._forget, result) if isinstance(result, Response) else scraped

    def _forget(self, outcome: object, response: Response) -> object:
        if self._requests.pop(response, 0) >= MANY_REQUESTS:
            self._exempt(-len(response.body))
        return outcome

    def _exempt(self, size: int) -> None:
        before = min(self._exempt_bytes, MAX_EXEMPT_BYTES)
        self._exempt_bytes += size
        change = min(self._exempt_bytes, MAX_EXEMPT_BYTES) - before
        scrapy_internals.add_scraper_room(self._crawler, change)
        scrapy_internals.wake_engine(self._crawler)
