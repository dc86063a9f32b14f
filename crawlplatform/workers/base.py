"""The base of the Scrapy schedulers that lease their work: from a frontier, or as tasks."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Generic

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.squeues import FifoMemoryQueue
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred, DeferredLock
from twisted.python.failure import Failure

from crawlplatform import scrapy_internals
from crawlplatform.attempt.context import AttemptContext
from crawlplatform.attempt.outcomes import OutcomeRecorder
from crawlplatform.context import Component
from crawlplatform.domain_queue import DomainQueue
from crawlplatform.errors import CrawlError
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.middlewares.start import prepare_spider
from crawlplatform.protocol import Outcome
from crawlplatform.waits import Wakeup
from crawlplatform.workers.request_tracker import Leased, RequestTracker

logger = logging.getLogger(__name__)


class LeasingScheduler(Component, ABC, Generic[Leased]):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._attempt = self._context if isinstance(self._context, AttemptContext) else None
        self._outcomes = self._attempt.outcomes if self._attempt else OutcomeRecorder(crawler)
        self._outcomes.listeners.append(self._record_outcome)
        self._queue = DomainQueue(crawler, {"downstream_queue_cls": FifoMemoryQueue, "key": ""})
        self._wakeup = Wakeup()
        self._exchange_lock = DeferredLock()
        self._closing = False

    def open(self, spider: Spider) -> Deferred[None]:
        self._spider = spider
        scrapy_internals.skip_start(self._crawler)
        self._tracker = RequestTracker(self._crawler, self._outcomes, self._finished)
        self._crawler.signals.connect(self._begin, signals.engine_started)
        return deferred_from_coro(self._join())

    def close(self, reason: str) -> Deferred[None]:
        self._closing = True
        return deferred_from_coro(self._close())

    def next_request(self) -> Request | None:
        return self._queue.pop()

    @abstractmethod
    async def _join(self) -> None: ...

    @abstractmethod
    async def _run_once(self) -> None:
        """Send finished work, lease more, and wait until there is reason to do so again."""

    @abstractmethod
    async def _leave(self) -> None:
        """Give back unfinished work, without its being counted as a crash."""

    @abstractmethod
    def _record_outcome(self, request: Request | None, outcome: Outcome, cause: str) -> None: ...

    def _finished(self, leased: Leased) -> None:
        self._wakeup.wake()

    @property
    def _is_taking(self) -> bool:
        return not scrapy_internals.is_closing(self._crawler)

    def _queue_locally(self, request: Request, leased: Leased) -> None:
        if request in self._tracker.by_request:  # the spider yielded this same object before
            request = request.copy()
        leased.domain = self._context.domain_for(request.url)
        self._tracker.by_request[request] = leased
        self._queue.push(request)

    def _begin(self) -> None:
        self._run_in_background(self._run())

    async def _run(self) -> None:
        await prepare_spider(self._spider)
        while not self._closing:
            await self._run_once()

    async def _close(self) -> None:
        self._wakeup.wake()
        await maybe_deferred_to_future(self._exchange_lock.acquire())
        with suppress(CrawlError, ClosedFirstError):  # if this fails, the leases expire instead
            await self._leave()

    def _run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        deferred_from_coro(coroutine).addErrback(self._close_on_error)

    def _close_on_error(self, failure: Failure) -> None:
        error = failure.value
        if isinstance(error, CloseSpider):
            reason = error.reason
        elif isinstance(error, CrawlError | ClosedFirstError):  # replaced, or already closing
            reason = "shutdown"
        else:
            reason = "start_error"
            logger.error("The worker cannot continue", exc_info=error)
            send = self._crawler.signals.send_catch_log
            send(signals.spider_error, failure=failure, response=None, spider=self._spider)
        if not self._closing:
            deferred_from_coro(self._crawler.engine.close_spider_async(reason=reason))
