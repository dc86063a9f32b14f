"""Archives the response that the spider gets for each request, and the redirects that led to it.

Failed tries, block pages and a page's unrendered HTML are left out. No single middleware can tell
them apart, so the recorder also wraps the whole chain of downloader middlewares.
"""

import logging
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response, TextResponse
from scrapy.utils.asyncio import run_in_thread

from crawlplatform import scrapy_internals
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.records import ArchivedResponse, ReplayData
from crawlplatform.archive.redaction import redact_headers, redact_url
from crawlplatform.context import Component
from crawlplatform.exceptions import ClosedFirstError, RequestLostError
from crawlplatform.masking import mask_url
from crawlplatform.meta import ARCHIVE, FETCHES_ROBOTS, SCREENSHOT_LINK
from crawlplatform.protocol import MB
from crawlplatform.task import task_of
from crawlplatform.waits import FifoLock

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * MB


class RecorderMiddleware(Component):
    """The middleware nearest to the site, where a redirect is still a response."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if self._context.archive_writer is None:
            raise NotConfigured
        self._writer = self._context.archive_writer
        self._inherited: WeakKeyDictionary[Request, RequestIdentity] = WeakKeyDictionary()
        self._raw: dict[Request, Response] = {}
        self._flush_lock = FifoLock()
        crawler.signals.connect(self._install_hook, signals.spider_opened)

    def process_response(self, request: Request, response: Response) -> Response:
        self._raw[request] = response
        return response

    def _install_hook(self) -> None:
        scrapy_internals.hook_downloader_middlewares(self._crawler, self._record)

    async def _record(self, original: Any, fetch: Any, request: Request) -> Response | Request:
        identity = self._inherited.pop(request, None) or RequestIdentity.of(request)
        try:
            result: Response | Request = await original(fetch, request)
        except IgnoreRequest as error:
            if not (request in self._raw or isinstance(error, RequestLostError | ClosedFirstError)):
                self._keep(request, identity, None, refusal=_printable(str(error)))
            raise
        finally:
            raw = self._raw.pop(request, None)
        if isinstance(result, Response):
            # A replay would give this redirect to a spider that was given robots.txt itself.
            if not (FETCHES_ROBOTS in request.meta and result.status // 100 == 3):
                self._keep(request, identity, result)
        elif raw and _redirect_count(result) > _redirect_count(request):
            self._keep(request, identity, raw, redirect=(result.method, redact_url(result.url)))
            self._inherited[result] = identity.redirected(result)
        else:  # another try, perhaps through another proxy
            self._inherited[result] = identity
        await self._flush_if_full()
        return result

    def _keep(
        self, request: Request, identity: RequestIdentity, response: Response | None, **more: Any
    ) -> None:
        url = redact_url(response.url if response else request.url)
        if not (url.startswith(("http:", "https:")) and request.meta.get(ARCHIVE, True)):
            return
        claim = task.claim_number if (task := task_of(request)) else 0
        replay = ReplayData(
            key=identity.key,
            variant=identity.variant,
            run=f"{self._writer.attempt}.{claim}",
            **more,
        )
        if response is None:
            self._writer.add(ArchivedResponse(url, replay))
        elif len(response.body) > MAX_BODY_BYTES:
            logger.warning("Not archived (over %dMB): %s", MAX_BODY_BYTES // MB, mask_url(url))
        else:
            replay.flags, replay.screenshot = response.flags[:], request.meta.get(SCREENSHOT_LINK)
            replay.encoding = response.encoding if isinstance(response, TextResponse) else None
            exact = _redacted_headers(response)
            altered = {name for name, value in exact if not value.isascii()}
            replay.raw_headers = [
                (n, value.decode("latin-1")) for n, value in exact if n in altered
            ]
            headers = [(name, value.decode(errors="replace")) for name, value in exact]
            self._writer.add(ArchivedResponse(url, replay, response.status, headers, response.body))

    async def _flush_if_full(self) -> None:
        """Flush from one thread at a time, so that an archive outage does not block them all."""
        if self._writer.is_full:
            async with self._flush_lock.hold():
                if self._writer.is_full:
                    await run_in_thread(self._writer.flush)


def _redirect_count(request: Request) -> int:
    return len(request.meta.get("redirect_urls", ()))


def _redacted_headers(response: Response) -> list[tuple[str, bytes]]:
    redacted = redact_headers(
        (name.decode("latin-1"), value.decode(errors="surrogateescape"))
        for name, values in response.headers.items()
        for value in values
    )
    return [(name, value.encode(errors="surrogateescape")) for name, value in redacted]


def _printable(text: str) -> str:
    return mask_url(text.encode(errors="replace").decode())
