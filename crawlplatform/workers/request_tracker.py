"""Follows each leased request through Scrapy's engine, to know what came of it and when it is done.

No middleware or signal can: an errback's output bypasses spider middlewares, and nothing says that
a response's last item has left the pipelines. So some of the engine's own methods are wrapped.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from crawlplatform.ids import short_id
from crawlplatform.protocol import Outcome
from crawlplatform.throttle.waiting import ClosedFirstError
from crawlplatform.workers.leased_request import Work


class Tracer:
    def __init__(self, crawler: Crawler, on_finished: Callable[[Work], object]) -> None:
        self.by_request: dict[Request, Work] = {}
        self.parents: WeakKeyDictionary[Request, Work] = WeakKeyDictionary()
        self.successors: dict[Request, Work] = {}
        """Retries and redirects, on their way back to the queue. They keep their lease."""
        self._by_result: dict[int, Work] = {}
        self._crawler = crawler
        self._on_finished = on_finished
        engine: Any = crawler.engine
        self._handle_download = engine._handle_downloader_output
        self._handle_output = engine.scraper._process_spidermw_output_async
        self._download = engine.download_async
        self._cut_short = False
        engine.download_async = self._download_aside
        engine._handle_downloader_output = self._downloaded
        engine.scraper._process_spidermw_output_async = self._yielded

    @property
    def in_callbacks(self) -> list[Work]:
        """Those whose output is on its way through the spider and the pipelines."""
        return list(self._by_result.values())

    def work_behind(self, result: object) -> Work | None:
        """Takes a response, or the failure that an errback was given."""
        return self._by_result.get(id(result))

    async def _download_aside(self, request: Request) -> Any:
        """For a pipeline or a callback. Nothing says which piece of work it belongs to."""
        try:
            return await self._download(request)
        except ClosedFirstError:
            self._cut_short = True
            raise

    def _downloaded(self, result: Any, request: Request) -> Any:
        work = self.by_request[request]
        if isinstance(result, Failure) and isinstance(result.value, ClosedFirstError):
            return None  # never sent, so it is given back
        if isinstance(result, Request):
            return self._continue(work, request, result)
        self._settle_unit(work, request)
        self._by_result[id(result)] = work
        scraped = self._handle_download(result, request)
        return scraped.addCallback(lambda _: self._finish(work, request, result))

    def _continue(self, work: Work, request: Request, successor: Request) -> Any:
        del self.by_request[request]
        self.successors[successor] = work
        scheduled = self._handle_download(successor, request)
        if self.successors.pop(successor, None):  # it never reached the queue
            self._settle_unit(work, request)
            work.note(Outcome.DEAD_END, "a redirect that was not followed")
            self._finish(work, request, None)
        return scheduled

    def _yielded(self, output: Any, response: Any) -> Any:
        if isinstance(output, Request) and (work := self.work_behind(response)):
            self.parents[output] = work
        return self._handle_output(output, response)

    def _settle_unit(self, work: Work, final: Request) -> None:
        """By the final request, so that two URLs that redirect to one page give its items once."""
        fingerprint = self._crawler.request_fingerprinter.fingerprint(final)
        callback = getattr(final.callback, "__name__", "")
        work.unit = work.lease.id if work.is_repeat else short_id(fingerprint, callback)
        work.url = final.url

    def _finish(self, work: Work, request: Request, result: object) -> None:
        self.by_request.pop(request, None)
        self._by_result.pop(id(result), None)
        work.finished = not self._cut_short  # or it may lack a file, and is given back
        self._on_finished(work)
