"""Scrapy's scheduler for an attempt that works on a frontier."""

import json
import logging
import time
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import maybe_deferred_to_future

from crawlplatform import scrapy_internals
from crawlplatform.attempt.encoding import encode_item, with_screenshot
from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import START, Frontier, FrontierEntry, RequestLease
from crawlplatform.errors import CrawlError, describe
from crawlplatform.ids import short_id
from crawlplatform.links import forget_links
from crawlplatform.meta import BUDGET_STAT
from crawlplatform.protocol import FRONTIER_LOST, MAX_CRASHES, Outcome, WorkUnit
from crawlplatform.workers.base import LeasingScheduler
from crawlplatform.workers.frontier.codec import decode_request, entry_for
from crawlplatform.workers.frontier.start_urls import StartUrls, reads_start_urls
from crawlplatform.workers.frontier.sync import FrontierSync
from crawlplatform.workers.leased_request import LeasedRequest

logger = logging.getLogger(__name__)

IDLE_POLL_SECONDS = 0.2
BATCH_SECONDS = 0.05
MAX_BATCH_SECONDS = 0.5
MAX_UNSENT = 1000


class FrontierScheduler(LeasingScheduler[LeasedRequest]):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        assert self._attempt is not None
        self._launch, self._scheduler = self._attempt.launch, self._attempt.scheduler
        self._start_urls: StartUrls | None = None
        self._has_joined = self._drained = False
        crawler.signals.connect(self._keep_item, signals.item_scraped)

    def has_pending_requests(self) -> bool:
        expecting = self._start_urls is not None and self._start_urls.may_have_more
        return expecting or not self._drained or bool(self._sync.held) or self._sync.has_results

    def enqueue_request(self, request: Request) -> bool:
        if leased := self._tracker.successors.pop(request, None):
            self._queue_locally(request, leased)
            return True
        parent = self._tracker.parents.pop(request, None)
        try:
            entry = entry_for(request, parent, self._context)
        except CrawlError as error:
            logger.error("Cannot queue %s: %s", request, error)
            self._record_outcome(request, Outcome.LOST, f"it cannot be queued: {error}")
            return False
        if parent is not None:
            parent.children.append(entry)
        else:
            self._sync.orphans.append(entry)
            self._drained = False
        self._wakeup.wake()
        return True

    async def _join(self) -> None:
        launch, scheduler = self._launch, self._scheduler
        assert launch.redis_url is not None
        if reads_start_urls(self._spider):
            self._start_urls = StartUrls(self._crawler, self._spider, scheduler)
        generation = await run_in_thread(scheduler.join_frontier)
        connection, live = Connection(launch.redis_url), not launch.replay_from
        frontier = self._frontier = Frontier(connection, launch.job_id, generation, live=live)
        per_domain = self._crawler.settings.getint("CONCURRENT_REQUESTS") or 16
        self._sync = FrontierSync(scheduler, frontier, self._context, per_domain=per_domain)
        self._has_joined = True

    async def _leave(self) -> None:
        if self._has_joined:
            await self._sync.close()

    async def _run_once(self) -> None:
        listed = await self._read_start_urls()
        await self._exchange()
        if listed and self._start_urls and not self._closing:
            await self._context.backend.call(self._start_urls.remove, listed)
        elif self._queue or self._tracker.by_request:
            await self._wait_for_batch()
        if not (listed or self._sync.has_results):
            await self._wakeup.sleep(IDLE_POLL_SECONDS)

    async def _wait_for_batch(self) -> None:
        """Let results collect, since an exchange costs as much for one page as for a hundred."""
        await sleep(BATCH_SECONDS / (1 if self._queue else 10))
        until = time.monotonic() + MAX_BATCH_SECONDS
        while self._queue and time.monotonic() < until:
            if self._closing or self._sync.is_running_low:
                return
            await sleep(BATCH_SECONDS)

    async def _exchange(self) -> None:
        await maybe_deferred_to_future(self._exchange_lock.acquire())
        try:
            reply = await self._sync.exchange(taking=self._is_taking)
            if reply is None:
                await self._context.backend.call(self._frontier.free_remains)
                await self._report_lost_keys("so the crawl started again")
                raise CloseSpider(FRONTIER_LOST)
            if reply.was_repaired:
                await self._report_lost_keys("which were rebuilt")
            if reply.lost_data:  # some pages will be fetched again, and must yield their links
                forget_links(self._crawler)
            for lease in reply.leases:
                self._accept(lease)
        finally:
            self._exchange_lock.release()
        if reply.budget:
            self._crawler.stats.set_value(BUDGET_STAT, reply.budget)
        self._drained = not (reply.remaining or self._sync.has_results)
        if not self._sync.held:
            self._context.report_progress()  # waiting for other workers is not a stall
        scrapy_internals.wake_engine(self._crawler)

    async def _report_lost_keys(self, consequence: str) -> None:
        assert self._attempt is not None
        cause = await self._context.backend.call(self._frontier.explain_loss)
        self._attempt.warn(f"Redis lost keys of the job's frontier, {consequence}. {cause}")

    def _accept(self, lease: RequestLease) -> None:
        if lease.id in self._sync.held:  # Redis restarted, and lost the earlier lease
            return
        leased = self._sync.held[lease.id] = LeasedRequest(lease, unit=lease.id)
        if lease.id == START:
            self._run_in_background(self._start_requests(leased))
            return
        try:
            if lease.crashes >= MAX_CRASHES:
                raise CrawlError(f"{lease.crashes} workers died while they had it")
            request = decode_request(lease.payload, self._spider)
        except Exception as error:
            leased.url, leased.finished = json.loads(lease.payload)["url"], True
            leased.record(
                Outcome.LOST, str(error) if isinstance(error, CrawlError) else describe(error)
            )
            logger.error("Gave up on %s: %s", leased.url, leased.cause)
        else:
            leased.is_repeat = request.dont_filter
            self._queue_locally(request, leased)

    async def _start_requests(self, leased: LeasedRequest) -> None:
        async for output in await scrapy_internals.start_output(self._crawler):
            while len(leased.children) + len(leased.items) > MAX_UNSENT and not self._closing:
                await sleep(BATCH_SECONDS)
            if self._closing:
                return
            if isinstance(output, Request):
                self._tracker.parents[output] = leased
                self._crawler.engine.crawl(output)
            elif output is not None:
                await scrapy_internals.process_start_item(self._crawler, output)
            self._context.report_progress()
        after = ""
        while self._start_urls:
            earlier = await run_in_thread(self._scheduler.stored_start_urls, after)
            if not (after := earlier.last):
                break
            leased.children += self._entries_for(earlier.entries)
        leased.finished = not self._closing
        self._wakeup.wake()

    async def _read_start_urls(self) -> list[bytes]:
        if self._start_urls is None:
            return []
        listed = await self._context.backend.call(self._start_urls.read)
        self._sync.orphans += self._entries_for(listed)
        return listed

    def _entries_for(self, listed: list[bytes]) -> list[FrontierEntry]:
        assert self._start_urls is not None
        entries = []
        for data in listed:
            # The URL acts as the parent, so that every worker gives its requests the same ids.
            parent = LeasedRequest(RequestLease("", "", 0), unit=short_id(data))
            try:
                for request in self._start_urls.requests_for(data):
                    self._tracker.parents[request] = parent
                    self._crawler.engine.crawl(request)
            except Exception as error:
                self._lose(parent.unit, repr(data), f"not a start URL: {describe(error)}")
            entries += parent.take_children()
        return entries

    def _keep_item(self, item: Any, response: object) -> None:
        leased = self._sync.held.get(START) if response is None else None
        try:
            if not (leased := leased or self._tracker.request_behind(response)):
                raise CrawlError("an item came from neither a callback nor start()")
            leased.items.append(encode_item(with_screenshot(item, response)))
        except CrawlError as error:
            self._outcomes.item_unstorable(error, response)

    def _record_outcome(self, request: Request | None, outcome: Outcome, cause: str) -> None:
        leased = self._tracker.by_request.get(request) if request else self._sync.held.get(START)
        if leased:
            leased.record(outcome, cause)
        elif request and outcome.is_failure:  # a request with no lease, such as a pipeline's
            self._lose(short_id(request.method, request.url), request.url, cause)

    def _lose(self, unit: str, url: str, cause: str) -> None:
        self._sync.losses.append(WorkUnit(id=unit, url=url, outcome=Outcome.LOST, cause=cause))
