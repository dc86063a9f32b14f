"""Scrapy's scheduler in an attempt that works on a frontier."""

import json
import logging
import time
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import maybe_deferred_to_future

from crawlplatform.attempt.context import context_of
from crawlplatform.attempt.encoding import encode_item, with_screenshot
from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import START, Frontier, FrontierEntry, RequestLease
from crawlplatform.errors import CrawlError, describe
from crawlplatform.ids import short_id
from crawlplatform.links import forget_links
from crawlplatform.meta import BUDGET_STAT
from crawlplatform.protocol import FRONTIER_LOST, MAX_CRASHES, Outcome, WorkUnit
from crawlplatform.workers.base import BaseWorker
from crawlplatform.workers.frontier.codec import decode_request
from crawlplatform.workers.frontier.intake import entry_for
from crawlplatform.workers.frontier.start_urls import StartUrls, reads_start_urls
from crawlplatform.workers.frontier.sync import Courier
from crawlplatform.workers.leased_request import Work

logger = logging.getLogger(__name__)

IDLE_POLL_SECONDS = 0.2
GATHER_SECONDS = 0.05
LONGEST_GATHER_SECONDS = 0.5
MOST_UNSENT = 1000


class Worker(BaseWorker):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        context = context_of(crawler)
        assert context is not None
        self._context = context
        self._start_urls: StartUrls | None = None
        self._drained = False
        context.witness.listeners.append(self._note)
        crawler.signals.connect(self._keep_item, signals.item_scraped)

    def has_pending_requests(self) -> bool:
        expecting = self._start_urls is not None and self._start_urls.may_have_more
        return expecting or not self._drained or bool(self._courier.held) or self._courier.has_news

    def enqueue_request(self, request: Request) -> bool:
        if work := self._tracer.successors.pop(request, None):
            self._hand_to_engine(request, work)
            return True
        parent = self._tracer.parents.pop(request, None)
        try:
            entry = entry_for(request, parent, self._crawler)
        except CrawlError as error:
            logger.error("Cannot queue %s: %s", request, error)
            self._note(request, Outcome.LOST, f"it cannot be queued: {error}")
            return False
        if parent is not None:
            parent.children.append(entry)
        else:
            self._courier.strays.append(entry)
            self._drained = False
        self._bell.wake()
        return True

    async def _join(self) -> None:
        launch, link = self._context.launch, self._context.link
        assert launch.redis_url is not None
        if reads_start_urls(self._spider):
            self._start_urls = StartUrls(self._crawler, self._spider, link)
        generation = await run_in_thread(link.join_frontier)
        connection, live = Connection(launch.redis_url), not launch.replay_from
        frontier = Frontier(connection, launch.job_id, generation, live=live)
        per_domain = self._crawler.settings.getint("CONCURRENT_REQUESTS") or 16
        self._courier = Courier(link, frontier, self._lobby, per_domain=per_domain)

    async def _leave(self) -> None:
        if hasattr(self, "_courier"):  # or it never joined
            await self._courier.close()

    async def _round(self) -> None:
        listed = await self._read_start_urls()
        await self._exchange()
        if listed and self._start_urls and not self._closing:
            await self._lobby.consult(self._start_urls.remove, listed)
        elif self._queue or self._tracer.by_request:
            await self._gather()
        if not (listed or self._courier.has_news):
            await self._bell.nap(IDLE_POLL_SECONDS)

    async def _gather(self) -> None:
        """An exchange costs the scheduler as much for one page as for a hundred."""
        await sleep(GATHER_SECONDS / (1 if self._queue else 10))
        until = time.monotonic() + LONGEST_GATHER_SECONDS
        while self._queue and time.monotonic() < until:
            if self._closing or self._courier.is_running_low:
                return
            await sleep(GATHER_SECONDS)

    async def _exchange(self) -> None:
        await maybe_deferred_to_future(self._one_exchange.acquire())
        try:
            reply = await self._courier.exchange(taking=self._is_taking)
            if reply is None:
                raise CloseSpider(FRONTIER_LOST)
            if reply.forgot:  # before a page that is to be done again is taken up
                forget_links(self._crawler)
            for lease in reply.leases:
                self._take_up(lease)
        finally:
            self._one_exchange.release()
        if reply.budget:
            self._crawler.stats.set_value(BUDGET_STAT, reply.budget)
        self._drained = not (reply.remaining or self._courier.has_news)
        if not self._courier.held:
            self._context.pulse.step()  # waiting for other workers is not a stall
        self._lobby.wake_engine()

    def _take_up(self, lease: RequestLease) -> None:
        if lease.id in self._courier.held:  # Redis was restarted, and forgot that it is here
            return
        work = self._courier.held[lease.id] = Work(lease, unit=lease.id)
        if lease.id == START:
            self._launch(self._seed(work))
            return
        try:
            if lease.deaths >= MAX_CRASHES:
                raise CrawlError(f"{lease.deaths} workers died while they had it")
            request = decode_request(lease.payload, self._spider)
        except Exception as error:
            work.url, work.finished = json.loads(lease.payload)["url"], True
            work.note(
                Outcome.LOST, str(error) if isinstance(error, CrawlError) else describe(error)
            )
            logger.error("Gave up on %s: %s", work.url, work.cause)
        else:
            work.is_repeat = request.dont_filter
            self._hand_to_engine(request, work)

    async def _seed(self, work: Work) -> None:
        engine = self._crawler.engine
        async for output in await engine.scraper.spidermw.process_start():  # type: ignore[union-attr]
            while len(work.children) + len(work.items) > MOST_UNSENT and not self._closing:
                await sleep(GATHER_SECONDS)
            if self._closing:
                return
            if isinstance(output, Request):
                self._tracer.parents[output] = work
                engine.crawl(output)
            elif output is not None:
                await engine.scraper.start_itemproc_async(output, response=None)
            self._context.pulse.step()
        after = ""
        while self._start_urls:
            earlier = await run_in_thread(self._context.link.recall_seeds, after)
            if not (after := earlier.last):
                break
            work.children += self._entries_for(earlier.entries)
        work.finished = not self._closing
        self._bell.wake()

    async def _read_start_urls(self) -> list[bytes]:
        if self._start_urls is None:
            return []
        listed = await self._lobby.consult(self._start_urls.read)
        self._courier.strays += self._entries_for(listed)
        return listed

    def _entries_for(self, listed: list[bytes]) -> list[FrontierEntry]:
        assert self._start_urls is not None
        entries = []
        for data in listed:
            # Its own parent, so that workers that read the same URL make the same request.
            parent = Work(RequestLease("", "", 0), unit=short_id(data))
            try:
                for request in self._start_urls.requests_for(data):
                    self._tracer.parents[request] = parent
                    self._crawler.engine.crawl(request)
            except Exception as error:
                self._lose(parent.unit, repr(data), f"not a start URL: {describe(error)}")
            entries += parent.take_children()
        return entries

    def _keep_item(self, item: Any, response: object) -> None:
        work = self._courier.held.get(START) if response is None else None
        try:
            if not (work := work or self._tracer.work_behind(response)):
                raise CrawlError("an item came from neither a callback nor start()")
            work.items.append(encode_item(with_screenshot(item, response)))
        except CrawlError as error:
            self._context.witness.item_unstorable(error, response)

    def _note(self, request: Request | None, outcome: Outcome, cause: str) -> None:
        work = self._tracer.by_request.get(request) if request else self._courier.held.get(START)
        if work:
            work.note(outcome, cause)
        elif request and outcome.is_failure:  # one without a lease, such as a pipeline's
            self._lose(short_id(request.method, request.url), request.url, cause)

    def _lose(self, unit: str, url: str, cause: str) -> None:
        self._courier.losses.append(WorkUnit(id=unit, url=url, outcome=Outcome.LOST, cause=cause))
