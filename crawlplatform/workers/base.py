"""What the frontier's worker and the tasks' have in common, as Scrapy's scheduler."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self

from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.squeues import FifoMemoryQueue
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import Deferred, DeferredLock
from twisted.python.failure import Failure

from crawlplatform.addon import prepare_spider
from crawlplatform.errors import CrawlError
from crawlplatform.throttle.domain_queue import DomainQueue
from crawlplatform.throttle.domain_slot import Lane
from crawlplatform.throttle.waiting import ClosedFirstError, lobby_of
from crawlplatform.workers.leased_request import Work
from crawlplatform.workers.request_tracker import Tracer

logger = logging.getLogger(__name__)


class BaseWorker(ABC):
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._lobby = lobby_of(crawler)
        self._queue = DomainQueue(crawler, {"downstream_queue_cls": FifoMemoryQueue, "key": ""})
        self._bell = Lane()
        self._one_exchange = DeferredLock()
        self._closing = False

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def open(self, spider: Spider) -> Deferred[None]:
        self._spider = spider
        self._crawler.engine._start = None  # the work comes from elsewhere
        self._tracer = Tracer(self._crawler, self._finished)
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
    async def _round(self) -> None:
        """Send what is done, take up more, and wait until there is a reason to do so again."""

    @abstractmethod
    async def _leave(self) -> None:
        """Give back what is not done, at no blame."""

    def _finished(self, work: Work) -> None:
        self._bell.wake()

    @property
    def _is_taking(self) -> bool:
        slot = self._crawler.engine._slot
        return slot is not None and not slot.closing

    def _hand_to_engine(self, request: Request, work: Work) -> None:
        if request in self._tracer.by_request:  # the spider has yielded this very object before
            request = request.copy()
        work.domain = self._lobby.commons.rules.domain_for(request.url)
        self._tracer.by_request[request] = work
        self._queue.push(request)

    def _begin(self) -> None:
        self._launch(self._work())

    async def _work(self) -> None:
        await prepare_spider(self._spider)
        while not self._closing:
            await self._round()

    async def _close(self) -> None:
        self._bell.wake()
        await maybe_deferred_to_future(self._one_exchange.acquire())
        with suppress(CrawlError, ClosedFirstError):  # then it goes back as a dead worker's does
            await self._leave()

    def _launch(self, coroutine: Coroutine[Any, Any, None]) -> None:
        deferred_from_coro(coroutine).addErrback(self._give_up)

    def _give_up(self, failure: Failure) -> None:
        error = failure.value
        if isinstance(error, CloseSpider):
            reason = error.reason
        elif isinstance(error, CrawlError | ClosedFirstError):  # replaced, or already closing
            reason = "shutdown"
        else:
            reason = "start_error"
            logger.error("The worker cannot go on", exc_info=error)
            send = self._crawler.signals.send_catch_log
            send(signals.spider_error, failure=failure, response=None, spider=self._spider)
        if not self._closing:
            deferred_from_coro(self._crawler.engine.close_spider_async(reason=reason))
