"""Has each large response read in a limited process, before it reaches its callback.

A built-in spider says what to read there, and its callback uses the result. Any other spider parses
in its callbacks. So there the parse of a huge page is only tried, to learn whether it is safe.
"""

import gc
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar, runtime_checkable
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response, TextResponse, XmlResponse
from scrapy.utils.asyncio import run_in_thread
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred, DeferredLock

from crawlplatform import scrapy_internals
from crawlplatform.context import Component, CrawlContext
from crawlplatform.download.body_budget import HUGE_BYTES
from crawlplatform.exceptions import PageTooCostlyError, RequestLostError
from crawlplatform.limited_process import CallFailedError, LimitedProcess
from crawlplatform.masking import mask_url
from crawlplatform.meta import DIRECT
from crawlplatform.scrapy_internals.receiving import pause_bodies_over
from crawlplatform.waits import FifoLock

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_CPU_SECONDS = 20
# As shares of the job's memory ceiling: reading one page, and all huge bodies together.
PAGE_SHARE, BODIES_SHARE = 1 / 2, 1 / 8

_results: WeakKeyDictionary[Response, Any] = WeakKeyDictionary()


@runtime_checkable
class ReadsAhead(Protocol):
    def plan_read_ahead(self, request: Request, response: Response) -> Callable[[], object] | None:
        """Return a picklable function that reads the response, or None if that is cheap."""


def result_for(response: Response) -> Any:
    """Return what the spider's function for this response returned, or None if it gave none."""
    return _results.get(response)


def portable(response: Response) -> Response:
    """Return a copy that can be pickled. It has no request and no certificate."""
    return Response(response.url, response.status, response.headers, response.body)


class LargePages(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        memory, self._bodies = self._context.memory_bytes, self._context.bodies
        self._process = LimitedProcess(
            cpu_seconds=MAX_CPU_SECONDS, memory_bytes=int(memory * PAGE_SHARE)
        )
        self._process_lock, self._tree_lock = FifoLock(), DeferredLock()
        self._has_tree: Request | None = None
        pause_bodies_over(HUGE_BYTES, _reserve)
        # This is after spider_opened, so these hooks wrap the archive's, which stores every page.
        crawler.signals.connect(self._install_hooks, signals.engine_started)
        crawler.signals.connect(self._process.stop, signals.engine_stopped)

    def _install_hooks(self) -> None:
        # The limit starts only now, since a download during spider_opened is not marked as direct.
        self._bodies.total_bytes = int(self._context.memory_bytes * BODIES_SHARE)
        spider = self._crawler.spider
        self._reader = spider if isinstance(spider, ReadsAhead) else None
        scrapy_internals.hook_downloader_middlewares(self._crawler, self._download)
        scrapy_internals.hook_downloader_output(self._crawler, self._scrape)

    async def _download(self, original: Any, fetch: Any, request: Request) -> Response | Request:
        direct = request.meta.get(DIRECT)  # read first, since the middlewares remove it
        result: Response | Request = await original(fetch, request)
        if isinstance(result, Request):
            if direct is not None:  # a project's middleware may have made it with a new meta
                result.meta.setdefault(DIRECT, direct)
            return result
        if direct is not None:
            return result
        if is_huge := len(result.body) > HUGE_BYTES:
            await self._bodies.wait(request, len(result.body))
        if self._reader:
            if read := self._reader.plan_read_ahead(request, result):
                await self._read_ahead(read, request, result)
        elif is_huge and isinstance(result, HtmlResponse | XmlResponse):
            await self._try_parsing(request, result)
        return result

    async def _read_ahead(
        self, read: Callable[[], object], request: Request, response: Response
    ) -> None:
        try:
            _results[response] = await self._call(read, request)
        except CallFailedError as error:
            cause = f"reading the page {error}"
        else:
            return
        logger.warning("Dropped %s: %s", mask_url(request.url), cause)
        raise RequestLostError(cause)

    async def _try_parsing(self, request: Request, response: TextResponse) -> None:
        """Only one huge page has a tree at a time. A callback that needs none is not refused."""
        self._context.unread_pages.add(request)
        await maybe_deferred_to_future(self._tree_lock.acquire())
        self._has_tree = request
        gc.collect()  # an error's traceback may still hold an earlier body, in a reference cycle
        # The other process may be unable to import a subclass, or to make one from these arguments.
        kind = XmlResponse if isinstance(response, XmlResponse) else HtmlResponse
        copy = kind(response.url, headers=response.headers, body=response.body)
        try:
            await self._call(partial(_parse, copy), request)
        except CallFailedError as error:
            scrapy_internals.set_selector(response, _Refusal(f"parsing the page {error}"))

    async def _call(self, function: Callable[[], T], request: Request) -> T:
        self._context.unread_pages.add(request)
        try:
            async with self._process_lock.hold():
                self._context.waiting.check_open(request)
                return await run_in_thread(self._process.call, function)
        finally:
            self._context.unread_pages.discard(request)

    def _scrape(self, original: Any, result: object, request: Request) -> Any:
        scraped = original(result, request)
        if not self._bodies.holds(request):
            return scraped
        if scraped is None:
            return self._release(None, request, result)
        return scraped.addBoth(self._release, request, result)

    def _release(self, outcome: T, request: Request, result: object) -> T:
        if request is self._has_tree:
            if isinstance(result, TextResponse):
                scrapy_internals.set_selector(result, None)  # a cycle, which would keep the tree
            self._has_tree = None
            self._tree_lock.release()
        self._bodies.release(request)
        return outcome


class _Refusal:
    """Stands in for the selector of a page that is too costly to parse."""

    def __init__(self, cause: str) -> None:
        self._cause = cause

    def __getattr__(self, name: str) -> NoReturn:
        raise PageTooCostlyError(self._cause)


def _parse(response: TextResponse) -> None:
    _ = response.selector


def _reserve(crawler: Crawler, request: Request, size: int | None) -> Deferred[None] | None:
    """Another crawler in the same process may run without the add-on."""
    context = crawler.get_addon(CrawlContext)
    if context and context.bodies.applies_to(request):
        return context.bodies.reserve(request, size)
    return None
