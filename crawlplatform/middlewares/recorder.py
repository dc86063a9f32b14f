"""Archives what the spider gets for each request, and the redirects on the way there.

Failed tries, block pages and the empty shell before a rendered page are not what it gets. To tell
them apart the whole chain of downloader middlewares is wrapped, since none of them sees it all.
"""

import logging
from typing import Any, Self
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest, NotConfigured
from scrapy.http import Response, TextResponse
from scrapy.utils.asyncio import run_in_thread

from crawlplatform.archive.identity import Identity
from crawlplatform.archive.records import Answer, Note
from crawlplatform.archive.redaction import conceal_headers, conceal_url
from crawlplatform.attempt.context import context_of
from crawlplatform.masking import mask_url
from crawlplatform.meta import ARCHIVE, SCREENSHOT_LINK, TASK
from crawlplatform.protocol import MB
from crawlplatform.throttle.domain_slot import Lane
from crawlplatform.throttle.waiting import ClosedFirstError, RequestLostError

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 64 * MB


class Recorder:
    """As a middleware it is the one nearest to the site, where a redirect is still a response."""

    def __init__(self, crawler: Crawler) -> None:
        context = context_of(crawler)
        if context is None or context.archive is None:
            raise NotConfigured
        self._crawler, self._writer = crawler, context.archive
        self._inherited: WeakKeyDictionary[Request, Identity] = WeakKeyDictionary()
        self._raw: dict[Request, Response] = {}
        self._lane = Lane()
        crawler.signals.connect(self._wrap, signals.spider_opened)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_response(self, request: Request, response: Response) -> Response:
        self._raw[request] = response
        return response

    def _wrap(self) -> None:
        chain = self._crawler.engine.downloader.middleware
        self._download = chain.download_async
        chain.download_async = self._recorded  # type: ignore[method-assign, assignment]

    async def _recorded(self, fetch: Any, request: Request) -> Response | Request:
        identity = self._inherited.pop(request, None) or Identity.of(request)
        try:
            result = await self._download(fetch, request)
        except IgnoreRequest as error:
            if not (request in self._raw or isinstance(error, RequestLostError | ClosedFirstError)):
                self._keep(request, identity, None, refusal=_printable(str(error)))
            raise
        finally:
            raw = self._raw.pop(request, None)
        if isinstance(result, Response):
            self._keep(request, identity, result)
        elif raw and _hops(result) > _hops(request):
            self._keep(request, identity, raw, redirect=(result.method, conceal_url(result.url)))
            self._inherited[result] = identity.redirected(result)
        else:  # another try, perhaps by another address
            self._inherited[result] = identity
        await self._make_room()
        return result

    def _keep(
        self, request: Request, identity: Identity, response: Response | None, **more: Any
    ) -> None:
        url = conceal_url(response.url if response else request.url)
        if not (url.startswith(("http:", "https:")) and request.meta.get(ARCHIVE, True)):
            return
        turn = getattr(request.meta.get(TASK), "_turn", 0)
        note = Note(
            key=identity.key, variant=identity.variant, run=f"{self._writer.attempt}.{turn}", **more
        )
        if response is None:
            self._writer.add(Answer(url, note))
        elif len(response.body) > MAX_BODY_BYTES:
            logger.warning("Not archived, being over %dMB: %s", MAX_BODY_BYTES // MB, mask_url(url))
        else:
            note.flags, note.screenshot = response.flags[:], request.meta.get(SCREENSHOT_LINK)
            note.encoding = response.encoding if isinstance(response, TextResponse) else None
            self._writer.add(Answer(url, note, response.status, _headers(response), response.body))

    async def _make_room(self) -> None:
        """One at a time, so that an outage of the archive does not take up every thread."""
        if self._writer.is_full:
            async with self._lane.turn():
                if self._writer.is_full:
                    await run_in_thread(self._writer.flush)


def _hops(request: Request) -> int:
    return len(request.meta.get("redirect_urls", ()))


def _headers(response: Response) -> list[tuple[str, str]]:
    return conceal_headers(
        (name.decode("latin-1"), value.decode(errors="replace"))
        for name, values in response.headers.items()
        for value in values
    )


def _printable(text: str) -> str:
    return mask_url(text.encode(errors="replace").decode())
