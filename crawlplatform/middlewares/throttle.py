"""Lets a request go to a site only with a permit from the domain's limit.

It comes after all of a project's downloader middlewares, so it counts retries, redirects and
robots.txt, and does not count what a cache answers.
"""

import time
from functools import partial
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.httpobj import urlparse_cached

from crawlplatform.proxies.pool import ProxyFaultError
from crawlplatform.request_state import again, trip_of
from crawlplatform.rules.fetch_methods import BROWSER
from crawlplatform.throttle.permits import permits_of


class Throttle:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._permits = permits_of(crawler)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        # The browser takes a permit for each of a page's requests. data: and file: need none.
        if urlparse_cached(request).hostname and trip_of(request).way.engine != BROWSER:
            _, slot = self._crawler.engine.downloader._get_slot(request)
            room = 1 if slot.delay else slot.concurrency - len(slot.active)
            await self._permits.take(request, partial(wait_for_slot, self._crawler, request), room)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        return await self._land(request, response) or response

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if isinstance(exception, ProxyFaultError):  # from the browser
            return again(request)
        return await self._land(request, exception)

    async def _land(self, request: Request, result: Response | Exception) -> Request | None:
        try:
            await self._permits.land(request, result)
        except ProxyFaultError:
            return again(request)
        return None


def wait_for_slot(crawler: Crawler, request: Request) -> float:
    """Keep the project's own delay and concurrency, AutoThrottle's included, before asking.

    Otherwise the request would queue again in Scrapy's slot, where permits age and bunch.
    """
    _, slot = crawler.engine.downloader._get_slot(request)
    slot.jitter = 0
    if len(slot.active) >= slot.concurrency:
        return 0.1
    return max(0, slot.lastseen + slot.delay - time.monotonic())


def pass_slot(crawler: Crawler, request: Request) -> None:
    """For a request that goes out past Scrapy's slot, so that the project's delay still holds."""
    crawler.engine.downloader._get_slot(request)[1].lastseen = time.monotonic()
