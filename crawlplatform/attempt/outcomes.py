"""Records the outcome of each request, and the errors of a crawl, for the job's verdict.

Scrapy ends with "finished" and exit code 0 even when every page failed.
"""

import logging
import traceback
from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import Any
from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.httpobj import urlparse_cached
from twisted.python.failure import Failure

from crawlplatform import scrapy_internals
from crawlplatform.attempt.cache_use import CacheUse
from crawlplatform.attempt.error_counter import ErrorCounter
from crawlplatform.download.failures import TRUNCATED_BODY
from crawlplatform.errors import describe
from crawlplatform.exceptions import ClosedFirstError, RequestLostError
from crawlplatform.http1 import TRUNCATED
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET_STAT, GONE, OPTIONAL, REQUEST_LOST
from crawlplatform.protocol import Outcome, Report
from crawlplatform.responses import redirects_back
from crawlplatform.scrapy_internals import ErrorSource

MAX_RECOVERABLE = 100_000


class OutcomeRecorder:
    def __init__(self, crawler: Crawler) -> None:
        self.listeners: list[Callable[[Request | None, Outcome, str], None]] = []
        """Each is called with a request (None for ``start()``), its outcome and the cause."""
        self.download_was_cut_short = False
        """Whether the spider closed while a direct download, such as of an image, was waiting."""
        self.cache_use = CacheUse(crawler)
        self._crawler = crawler
        self._running = False
        self._close_reason = self._start_error = self._output_error = ""
        self._usable = self._callbacks = 0
        self._lost, self._dead_ends = ErrorCounter(), ErrorCounter()
        self._callback_errors, self._item_errors = ErrorCounter(), ErrorCounter()
        self._recoverable: dict[bytes, str] = {}
        self._sent: WeakSet[Request] = WeakSet()

        crawler.signals.connect(self._install_hooks, signals.spider_opened)
        crawler.signals.connect(self._request_sent, signals.request_left_downloader)
        crawler.signals.connect(self._request_dropped, signals.request_dropped)
        crawler.signals.connect(self._lose, REQUEST_LOST)
        crawler.signals.connect(self._engine_started, signals.engine_started)
        crawler.signals.connect(self._spider_error, signals.spider_error)
        crawler.signals.connect(self._item_error, signals.item_error)
        crawler.signals.connect(self._spider_closed, signals.spider_closed)
        for name in scrapy_internals.ERROR_LOGGERS:
            logging.getLogger(name).addFilter(self._read_log)

    def report(self, *, items: int) -> Report:
        return Report(
            # With no reason at all, a second signal cut the shutdown short.
            close_reason=self._close_reason or "shutdown",
            start_error=self._start_error,
            output_error=self._output_error,
            budget=str(self._crawler.stats.get_value(BUDGET_STAT, "")),
            ignores_robots=not self._crawler.settings.getbool("ROBOTSTXT_OBEY"),
            items=items,
            usable_responses=self._usable,
            callbacks=self._callbacks,
            lost_requests=self._lost.summary(),
            dead_ends=self._dead_ends.summary(),
            callback_errors=self._callback_errors.summary(),
            item_errors=self._item_errors.summary(),
        )

    def item_unstorable(self, error: Exception, response: object) -> None:
        logging.getLogger(__name__).error("Not stored: %s", error)
        self._item_errors.add(type(error).__name__, str(error))
        self._notify(getattr(response, "request", None), Outcome.ITEM_ERROR, str(error))

    def _notify(self, request: Request | None, outcome: Outcome, cause: str = "") -> None:
        for listener in self.listeners:
            listener(request, outcome, _without_login(cause, request) if request else cause)

    def _install_hooks(self) -> None:
        # No signal or middleware sees the end of every request: an errback hides a failure from
        # signals, and an exception in process_response bypasses the middlewares.
        scrapy_internals.hook_callbacks(self._crawler, self._call_spider)
        scrapy_internals.hook_direct_downloads(self._crawler, self._download)

    def _call_spider(
        self, original: Callable[..., Any], result: Response | Failure, request: Request
    ) -> Any:
        if not request.meta.get(OPTIONAL):
            self._outcome(result, request)
        return original(result, request)

    async def _download(
        self, original: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        """Watch a download that has no callback, such as one of the files or images pipeline."""
        counts = not (request.meta.get(OPTIONAL) or request.meta.get("dont_obey_robotstxt"))
        try:
            response = await original(request)
        except Exception as error:
            self.download_was_cut_short |= isinstance(error, ClosedFirstError)
            if counts:
                self._failure(error, request)
            raise
        if counts and response.status >= 400:
            self._failure(HttpError(response), request)
        elif counts and TRUNCATED in response.flags:
            self._lose(request, TRUNCATED_BODY)
        elif counts:
            self._succeed(request, response)
        return response

    def _request_sent(self, request: Request) -> None:
        self._sent.add(request)

    def _request_dropped(self, request: Request) -> None:
        if redirects_back(request) and not request.meta.get(OPTIONAL):
            self._lose(request, "a redirect to itself, dropped as a duplicate")

    def _outcome(self, result: Response | Failure, request: Request) -> None:
        if isinstance(result, Failure):
            self._failure(result.value, request)
            return
        self._callbacks += 1
        if result.status == 429 or result.status >= 500:
            self._lose(request, self._status(request, result))
        elif TRUNCATED in result.flags:
            self._lose(request, TRUNCATED_BODY)
        else:
            self._succeed(request, result)

    def _status(self, request: Request, response: Response) -> str:
        """Name an error status. By default Scrapy's cache repeats one for ever."""
        is_cached = response.status not in GONE and self.cache_use.is_unconfirmed(request, response)
        return f"HTTP {response.status}" + (" from the HTTP cache" if is_cached else "")

    def _succeed(self, request: Request, response: Response) -> None:
        self.cache_use.count(request, response)
        self._usable += 1
        self._recover(request)
        self._notify(request, Outcome.USABLE)

    def _failure(self, error: Any, request: Request) -> None:
        if isinstance(error, HttpError):
            cause = self._status(request, error.response)
            harmless = error.response.status in GONE or error.response.status == 304
        elif isinstance(error, IgnoreRequest):
            cause = str(error) or "ignored by a middleware"
            # Not sending a request is a choice. Discarding a response, as for a ban, loses a page.
            harmless = request not in self._sent and not isinstance(error, RequestLostError)
        else:
            cause, harmless = describe(error), False
        if harmless:
            self._dead_ends.add(cause, _at(cause, request))
            self._notify(request, Outcome.DEAD_END, cause)
        else:
            self._lose(request, cause)

    def _lose(self, request: Request, cause: str) -> None:
        self._recover(request)  # a request that fails twice is still one page
        kind = self._lost.add(cause.partition(":")[0], _at(cause, request))
        self._notify(request, Outcome.LOST, cause.rstrip("."))
        if len(self._recoverable) < MAX_RECOVERABLE:
            self._recoverable[self._crawler.request_fingerprinter.fingerprint(request)] = kind

    def _recover(self, request: Request) -> None:
        """Stop counting a page as lost, because the spider has requested it again."""
        if self._recoverable:
            fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
            if kind := self._recoverable.pop(fingerprint, None):
                self._lost.remove(kind)

    def _engine_started(self) -> None:
        self._running = True

    def _spider_error(self, failure: Failure, response: Response | Failure | None) -> None:
        if response is None:
            self._start_error = _explain(failure)
        elif not isinstance(failure.value, HttpError):
            self._callback_errors.add(_place(failure), _explain(failure))
            self._notify(
                getattr(response, "request", None), Outcome.CALLBACK_ERROR, _explain(failure)
            )

    def _item_error(self, failure: Failure, response: object) -> None:
        self._item_errors.add(_place(failure), _explain(failure))
        self._notify(getattr(response, "request", None), Outcome.ITEM_ERROR, _explain(failure))

    def _spider_closed(self, reason: str) -> None:
        self._close_reason = str(reason)

    def _read_log(self, record: logging.LogRecord) -> bool:
        """Record the errors that Scrapy only logs."""
        if not (source := scrapy_internals.source_of_error(record)):
            return True
        exception = record.exc_info[1] if record.exc_info else None
        error = describe(exception) if exception else record.getMessage()
        if source is ErrorSource.FEED:
            self._output_error = f"A feed could not be written: {error}"
        elif source is ErrorSource.CLOSING_PIPELINE:
            self._output_error = f"An item pipeline failed while closing: {error}"
        elif self._close_reason:
            self._output_error = f"The spider or an extension failed while closing: {error}"
        elif not self._running:
            self._start_error = f"{error}, in a spider_opened handler"
        return True


def _explain(failure: Failure) -> str:
    assert failure.value is not None
    return f"{describe(failure.value)} ({_place(failure)})"


def _place(failure: Failure) -> str:
    """Name the innermost line of the project's own code, if the traceback has one."""
    frames = traceback.extract_tb(getattr(failure.value, "__traceback__", None))
    # This file is in an egg too, if the egg has its own copy of the package.
    own = [frame for frame in frames if ".egg" in frame.filename and frame.filename != __file__]
    if not (candidates := own or frames):
        return "place unknown"
    frame = candidates[-1]
    return f"in {frame.name}, {PurePath(frame.filename).name} line {frame.lineno}"


def _at(cause: str, request: Request) -> str:
    return f"{_without_login(cause, request).rstrip('.')} at {mask_url(request.url)}"


def _without_login(text: str, request: Request) -> str:
    """Remove the user name and password of the request's URL, which an error may quote."""
    login, at, _ = urlparse_cached(request).netloc.rpartition("@")
    return text.replace(login + at, "") if at else text
