"""Takes each of a page's requests through robots.txt and its domain's limit."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawlplatform.context import CrawlContext
from crawlplatform.engines.browser.local_proxy import Route
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.meta import CRAWL_DELAY, REQUEST_STATE
from crawlplatform.proxies.pool import own_proxy
from crawlplatform.request_state import state_of
from crawlplatform.rules.proxy import Proxy
from crawlplatform.scrapy_internals import PROXY_FROM_ENVIRONMENT
from crawlplatform.throttle.project_limits import seconds_until_allowed, start_delay

INHERITED_META = ("cookiejar", "proxy", PROXY_FROM_ENVIRONMENT, "dont_obey_robotstxt", CRAWL_DELAY)
# After this a request is taken for a long poll, and keeps neither its permit nor the page waiting.
LONG_POLL_SECONDS = 15


class Escort:
    def __init__(self, context: CrawlContext, page_request: Request, route: Route) -> None:
        self.waiting_since: float | None = None
        self._crawler, self._page_request, self._route = context.crawler, page_request, route
        self._permits, self._robots = context.permits, context.robots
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
            chain, request, lambda: seconds_until_allowed(self._crawler, request), robots=False
        )
        start_delay(self._crawler, request)

    async def send(self, chain: str, url: str, method: str, *, robots: bool, is_page: bool) -> None:
        """Return once it may go, or raise IgnoreRequest."""
        page, state = self._page_request, state_of(self._page_request)
        meta = {key: page.meta[key] for key in INHERITED_META if key in page.meta}
        request = Request(url, method=method, meta=meta)
        request.meta[REQUEST_STATE] = replace(
            state, url=request.url, failed_proxies=[], blocked_proxies=[]
        )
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
            await self._permits.release(request, result)
            state_of(self._page_request).keeps_proxy |= state_of(request).keeps_proxy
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
                await self._robots.check(request)
            flight = await self._permits.acquire(request, wait)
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
