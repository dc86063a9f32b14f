"""Follows each leased request through Scrapy's engine, to learn its output and when it is done.

No middleware or signal can do this: an errback's output bypasses the spider middlewares, and no
signal says that a response's last item has left the pipelines.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from crawlplatform import scrapy_internals
from crawlplatform.attempt.outcomes import OutcomeRecorder
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.ids import short_id
from crawlplatform.meta import INTERRUPTED
from crawlplatform.protocol import Outcome
from crawlplatform.workers.leased_request import LeasedRequest

Leased = TypeVar("Leased", bound=LeasedRequest)


class RequestTracker(Generic[Leased]):
    def __init__(
        self,
        crawler: Crawler,
        outcomes: OutcomeRecorder,
        on_finished: Callable[[Leased], object],
    ) -> None:
        self.by_request: dict[Request, Leased] = {}
        self.parents: WeakKeyDictionary[Request, Leased] = WeakKeyDictionary()
        self.successors: dict[Request, Leased] = {}
        """Retries and redirects, on their way back to the queue. They keep their lease."""
        self._by_result: dict[int, Leased] = {}
        self._crawler, self._outcomes, self._on_finished = crawler, outcomes, on_finished
        scrapy_internals.hook_downloader_output(crawler, self._downloaded)
        scrapy_internals.hook_spider_output(crawler, self._yielded)

    @property
    def in_callbacks(self) -> list[Leased]:
        """The requests whose output is still passing through the spider and the pipelines."""
        return list(self._by_result.values())

    def request_behind(self, result: object) -> Leased | None:
        """Look up a response, or the failure that an errback was given."""
        return self._by_result.get(id(result))

    def _downloaded(self, original: Any, result: Any, request: Request) -> Any:
        leased = self.by_request[request]
        if isinstance(result, Failure) and isinstance(result.value, ClosedFirstError):
            return None  # never sent, so it is given back
        if isinstance(result, Request):
            return self._continue(original, leased, request, result)
        self._set_unit_id(leased, request)
        self._by_result[id(result)] = leased
        scraped = original(result, request)
        return scraped.addCallback(lambda _: self._finish(leased, request, result))

    def _continue(self, original: Any, leased: Leased, request: Request, successor: Request) -> Any:
        del self.by_request[request]
        self.successors[successor] = leased
        scheduled = original(successor, request)
        if self.successors.pop(successor, None):  # it never reached the queue
            self._set_unit_id(leased, request)
            leased.record(Outcome.DEAD_END, "a redirect that was not followed")
            self._finish(leased, request, None)
        return scheduled

    def _yielded(self, original: Any, output: Any, response: Any) -> Any:
        if isinstance(output, Request) and (leased := self.request_behind(response)):
            self.parents[output] = leased
        return original(output, response)

    def _set_unit_id(self, leased: Leased, final: Request) -> None:
        """Use the final request, so that two redirects to one page store its items once."""
        fingerprint = self._crawler.request_fingerprinter.fingerprint(final)
        callback = getattr(final.callback, "__name__", "")
        leased.unit = leased.lease.id if leased.is_repeat else short_id(fingerprint, callback)
        leased.url = final.url

    def _finish(self, leased: Leased, request: Request, result: object) -> None:
        self.by_request.pop(request, None)
        self._by_result.pop(id(result), None)
        # Nothing says which request a cut-short download was for, so all of them are given back.
        leased.finished = not (self._outcomes.download_was_cut_short or INTERRUPTED in request.meta)
        self._on_finished(leased)
