"""Takes each of a page's requests through robots.txt and its domain's limit."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawlplatform.engines.browser.local_proxy import Route
from crawlplatform.middlewares.robots import RobotsTxt
from crawlplatform.middlewares.throttle import pass_slot, wait_for_slot
from crawlplatform.proxies.pool import own_proxy
from crawlplatform.request_state import TRIP, trip_of
from crawlplatform.rules.proxy import Proxy
from crawlplatform.throttle.permits import CRAWL_DELAY, permits_of
from crawlplatform.throttle.waiting import ClosedFirstError

INHERITED_META = ("cookiejar", "proxy", "_scheme_proxy", "dont_obey_robotstxt", CRAWL_DELAY)
# After this a request is taken for a long poll, and keeps neither its permit nor the page waiting.
LONG_POLL_SECONDS = 15


class Escort:
    def __init__(self, crawler: Crawler, page_request: Request, route: Route) -> None:
        self.waiting_since: float | None = None
        self._crawler, self._page_request, self._route = crawler, page_request, route
        self._permits = permits_of(crawler)
        self._robots = crawler.get_downloader_middleware(RobotsTxt)
        self._out: dict[str, Request] = {}
        self._waiting = 0
        self._dropped: set[str] = set()
        self._dismissed = False
        self._upstreams: set[Proxy | None] = set()

    @property
    def has_moved(self) -> bool:
        """Whether its route has been led to another proxy, which cuts all of its connections."""
        return bool(self._upstreams - {self._route.upstream})

    async def send_first(self, chain: str) -> None:
        """The page's own request, which the middlewares have seen."""
        request = self._page_request
        await self._take(
            chain, request, lambda: wait_for_slot(self._crawler, request), robots=False
        )
        pass_slot(self._crawler, request)

    async def send(self, chain: str, url: str, method: str, *, robots: bool, is_page: bool) -> None:
        """Return once it may go, or raise IgnoreRequest."""
        page, trip = self._page_request, trip_of(self._page_request)
        meta = {key: page.meta[key] for key in INHERITED_META if key in page.meta}
        request = Request(url, method=method, meta=meta)
        request.meta[TRIP] = replace(trip, url=request.url, failed_through=[], refused_through=[])
        await self._take(chain, request, lambda: 0, robots=robots)
        if not is_page:
            asyncio.get_running_loop().call_later(
                LONG_POLL_SECONDS, self._write_off, chain, request
            )

    def rename(self, old: str, chain: str) -> None:
        if old in self._out:
            self._out[chain] = self._out.pop(old)

    async def land(self, chain: str, result: Response | Exception) -> bool:
        """Return whether it had a permit."""
        if request := self._out.pop(chain, None):
            await self._permits.land(request, result)
            trip_of(self._page_request).pinned |= trip_of(request).pinned
        return request is not None

    async def drop(self, chain: str) -> None:
        """It is over. If it still has a permit or waits for one, the page has given it up."""
        self._dropped.add(chain)
        await self._refund(chain)

    async def _refund(self, chain: str) -> None:
        if request := self._out.pop(chain, None):
            await self._permits.refund(request)

    async def dismiss(self) -> None:
        self._dismissed = True
        for chain in list(self._out):
            await self._refund(chain)

    async def _take(
        self, chain: str, request: Request, own_wait: Callable[[], float], *, robots: bool
    ) -> None:
        # Never cancelled, which could lose a permit that Redis has already given.
        def wait() -> float:
            if self._dismissed:
                raise ClosedFirstError("the page closed first")
            if chain in self._dropped:
                raise IgnoreRequest("the page would not wait for the domain's limit")
            return own_wait()

        self._waiting += 1
        self.waiting_since = self.waiting_since or time.monotonic()
        try:
            if robots and self._robots:
                await self._robots.process_request(request)
            flight = await self._permits.take(request, wait)
        finally:
            self._waiting -= 1
            self.waiting_since = time.monotonic() if self._waiting else None
        self._out[chain] = request
        if self._dismissed or chain in self._dropped:
            await self._refund(chain)
            wait()
        self._route.lead_to(flight.proxy or own_proxy(self._page_request))
        self._upstreams.add(self._route.upstream)

    def _write_off(self, chain: str, request: Request) -> None:
        if self._out.get(chain) is request:
            self._writing_off = asyncio.ensure_future(self._refund(chain))
