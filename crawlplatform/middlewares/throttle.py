"""Sends a request only with a permit from its domain's rate limit, through the permit's proxy.

This comes after all of a project's downloader middlewares. So it counts retries, redirects and
robots.txt, and does not count what a cache answers.
"""

from contextlib import suppress
from functools import partial

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import CancelledError

from crawlplatform import request_overrides, scrapy_internals
from crawlplatform.context import Component
from crawlplatform.exceptions import ClosedFirstError, ProxyFaultError
from crawlplatform.request_state import state_of, try_again
from crawlplatform.rules.fetch_methods import BROWSER
from crawlplatform.throttle import project_limits
from crawlplatform.waits import on_task_cancelled

POLL_SECONDS = 0.05


class ThrottleMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._permits = self._context.permits

    async def process_request(self, request: Request) -> None:
        # data: and file: URLs need no permit. The browser gets one for each request of its page.
        if not urlparse_cached(request).hostname or state_of(request).method.engine == BROWSER:
            return
        sent = await self._permits.acquire(
            request,
            partial(project_limits.seconds_until_allowed, self._crawler, request),
            project_limits.allowed_at_once(self._crawler, request),
        )
        # Scrapy calls no middleware for asyncio's CancelledError, so the permit would never end.
        on_task_cancelled(partial(self._abandon, request))
        if sent.proxy:
            request_overrides.set_proxy(request, sent.proxy)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        return await self._release(request, response) or response

    async def process_exception(self, request: Request, exception: Exception) -> Request | None:
        if isinstance(exception, ProxyFaultError):  # raised by the browser
            return try_again(request)
        if isinstance(exception, CancelledError):
            self._abandon(request)
            return None
        return await self._release(request, exception)

    async def _release(self, request: Request, outcome: Response | Exception) -> Request | None:
        request_overrides.restore(request)
        try:
            await self._permits.release(request, outcome)
        except ProxyFaultError:
            return try_again(request)
        return None

    def _abandon(self, request: Request) -> None:
        if request in self._permits.in_flight:
            scrapy_internals.unqueue_download(self._crawler, request)
            deferred_from_coro(self._refund_after_transfer(request))

    async def _refund_after_transfer(self, request: Request) -> None:
        """A cancelled request keeps its permit for as long as the site is still serving it."""
        await sleep(0)  # its transfer may be just about to start
        with suppress(ClosedFirstError):
            while scrapy_internals.is_transferring(self._crawler, request):
                self._context.waiting.check_open()
                await sleep(POLL_SECONDS)
        request_overrides.restore(request)
        await self._permits.refund(request)
