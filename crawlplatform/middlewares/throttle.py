"""Sends a request only with a permit from its domain's rate limit, through the permit's proxy.

This comes after all of a project's downloader middlewares. So it counts retries, redirects and
robots.txt, and does not count what a cache answers.
"""

import logging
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
from crawlplatform.context import Component, CrawlContext
from crawlplatform.exceptions import ClosedFirstError, ProxyFaultError
from crawlplatform.masking import mask_url
from crawlplatform.proxies.link import Link
from crawlplatform.proxies.relay import relay, url_of
from crawlplatform.request_state import state_of, try_again
from crawlplatform.rules.fetch_methods import BROWSER, HTTP
from crawlplatform.scrapy_internals.sending import observe_sending
from crawlplatform.throttle import project_limits
from crawlplatform.throttle.sending import Sending
from crawlplatform.waits import on_task_cancelled

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
PROXY_IGNORED = (
    "The project's download handler or engine fetched %s without the pool's proxy. It should use "
    'meta["proxy"], with the login in that URL. If it calls a service that fetches pages, give the '
    'job proxy = "none".'
)


class ThrottleMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._permits = self._context.permits
        self._has_warned = False
        observe_sending(_sending_of)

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
            _set_proxy(request, self._context.proxies.link_to(sent.proxy))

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
        self._forget_unused_proxy(request, outcome)
        try:
            await self._permits.release(request, outcome)
        except ProxyFaultError:
            return try_again(request)
        return None

    def _forget_unused_proxy(self, request: Request, outcome: Response | Exception) -> None:
        """A proxy must get neither blame nor credit for a request that did not go through it."""
        proxy = sent.proxy if (sent := self._permits.in_flight.get(request)) else None
        if not proxy or self._context.proxies.link_to(proxy).was_used:
            return
        self._permits.forget_proxy(request)
        if isinstance(outcome, Response) and not self._has_warned:
            self._has_warned = True
            logger.warning(PROXY_IGNORED, mask_url(request.url))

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


def _sending_of(crawler: Crawler, request: Request) -> Sending | None:
    """Another crawler in the same process may run without the add-on."""
    context = crawler.get_addon(CrawlContext)
    sent = context.permits.in_flight.get(request) if context else None
    return sent.sending if sent else None


def _set_proxy(request: Request, link: Link) -> None:
    stand_in = relay().stand_in_for(link)
    if state_of(request).method.engine == HTTP:  # a handler may send any header on to the site
        request_overrides.set_proxy(request, url_of(stand_in))
    else:
        request_overrides.set_proxy(request, f"http://{stand_in.address}", stand_in.authorization)
