"""Applies robots.txt and the domain's rate limit to each request that a page makes."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from crawlplatform.context import CrawlContext
from crawlplatform.engines.browser.intercepted_request import InterceptedRequest
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.meta import CRAWL_DELAY, DIRECT, REQUEST_STATE
from crawlplatform.proxies.link import Link
from crawlplatform.proxies.local_proxy import Route
from crawlplatform.proxies.pool import own_link
from crawlplatform.request_state import state_of
from crawlplatform.scrapy_internals import PROXY_FROM_ENVIRONMENT
from crawlplatform.throttle.project_limits import seconds_until_allowed, start_delay

INHERITED_META = (
    "cookiejar",
    "proxy",
    PROXY_FROM_ENVIRONMENT,
    "dont_obey_robotstxt",
    CRAWL_DELAY,
    DIRECT,
)
# After this long, a request counts as a long poll: it loses its permit, and the page stops waiting.
LONG_POLL_SECONDS = 15


class SubrequestThrottle:
    def __init__(self, context: CrawlContext, page_request: Request, route: Route) -> None:
        self.waiting_since: float | None = None
        self.page_latency = 0.0
        """The seconds from the permit of the page's own request to the headers of its response."""
        self._page_sent_at = 0.0
        self._crawler, self._page_request, self._route = context.crawler, page_request, route
        # A page that the spider keeps goes on making requests after these have left its meta.
        self._state, meta = state_of(page_request), page_request.meta
        self._meta = {key: meta[key] for key in INHERITED_META if key in meta}
        self._permits, self._robots = context.permits, context.robots
        self._proxies = context.proxies
        self._with_permit: dict[str, Request] = {}
        self._waiting = 0
        self._dropped: set[str] = set()
        self._closed = False
        self._upstreams: set[Link | None] = set()

    @property
    def proxy_changed(self) -> bool:
        """Whether the route has switched to another proxy, which closes all its connections."""
        return bool(self._upstreams - {self._route.upstream})

    async def acquire_for_page(self, network_id: str) -> None:
        """Get a permit for the page's own request, which has already passed the middlewares."""
        request = self._page_request
        await self._wait_for_permit(
            network_id, request, lambda: seconds_until_allowed(self._crawler, request), robots=False
        )
        start_delay(self._crawler, request)
        self._page_sent_at = time.monotonic()

    async def acquire(self, paused: InterceptedRequest, *, robots: bool, is_page: bool) -> None:
        """Return once the request may be sent, or raise IgnoreRequest."""
        request = Request(paused.url, method=paused.method, meta=self._meta)
        request.meta[REQUEST_STATE] = replace(
            self._state, url=request.url, failed_proxies=[], blocked_proxies=[]
        )
        await self._wait_for_permit(paused.network_id, request, lambda: 0, robots=robots)
        if not is_page:
            loop = asyncio.get_running_loop()
            loop.call_later(LONG_POLL_SECONDS, self._refund_long_poll, paused.network_id, request)

    def rename(self, old: str, network_id: str) -> None:
        if old in self._with_permit:
            self._with_permit[network_id] = self._with_permit.pop(old)

    async def release(self, network_id: str, result: Response | Exception) -> bool:
        """Release the request's permit, and return whether it had one."""
        if request := self._with_permit.pop(network_id, None):
            if request is self._page_request:
                self.page_latency = time.monotonic() - self._page_sent_at
            await self._permits.release(request, result)
            self._state.keeps_proxy |= state_of(request).keeps_proxy
        return request is not None

    async def drop(self, network_id: str) -> None:
        """The request has ended. Refund its permit, or stop its wait, if the page abandoned it."""
        self._dropped.add(network_id)
        await self._refund(network_id)

    async def _refund(self, network_id: str) -> None:
        if request := self._with_permit.pop(network_id, None):
            await self._permits.refund(request)

    async def close(self) -> None:
        self._closed = True
        for network_id in list(self._with_permit):
            await self._refund(network_id)

    async def _wait_for_permit(
        self, network_id: str, request: Request, extra_wait: Callable[[], float], *, robots: bool
    ) -> None:
        def wait() -> float:
            if self._closed:
                raise ClosedFirstError("the page closed first")
            if network_id in self._dropped:
                raise IgnoreRequest("the page would not wait for the domain's limit")
            return extra_wait()

        self._waiting += 1
        self.waiting_since = self.waiting_since or time.monotonic()
        try:
            if robots and self._robots:
                await self._robots.check(request)
            in_flight = await self._permits.acquire(request, wait)
        finally:
            self._waiting -= 1
            self.waiting_since = time.monotonic() if self._waiting else None
        self._with_permit[network_id] = request
        if self._closed or network_id in self._dropped:
            await self._refund(network_id)
            wait()
        proxy = in_flight.proxy
        link = self._proxies.link_to(proxy) if proxy else own_link(self._page_request)
        self._route.set_upstream(link)
        self._upstreams.add(self._route.upstream)

    def _refund_long_poll(self, network_id: str, request: Request) -> None:
        if self._with_permit.get(network_id) is request:
            self._refunding = asyncio.ensure_future(self._refund(network_id))
