"""Scrapy's scheduler in an attempt that works on tasks.

A task's requests stay in this process, and duplicates are filtered within one try of one task.
"""

import logging
import time
from collections.abc import AsyncIterator
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import maybe_deferred_to_future

from crawlplatform.attempt.context import context_of
from crawlplatform.attempt.encoding import encode_item, with_screenshot
from crawlplatform.attempt.outcomes import Witness
from crawlplatform.errors import CrawlError, describe
from crawlplatform.meta import TASK
from crawlplatform.protocol import Outcome, TaskAssignment
from crawlplatform.workers.base import BaseWorker
from crawlplatform.workers.frontier.intake import budget_of
from crawlplatform.workers.leased_request import Work
from crawlplatform.workers.tasks.batch import Batch
from crawlplatform.workers.tasks.local import LocalTasks
from crawlplatform.workers.tasks.spider import Task
from crawlplatform.workers.tasks.task_try import NO_LEASE, Run, Step

logger = logging.getLogger(__name__)

LOCAL_BATCH_SIZE = 15
POLL_SECONDS = 1.0
BACKLOG_POLL_SECONDS = 0.2
GATHER_SECONDS = 0.03
# So many failures in a row mean trouble with the site, on which no more tries should be spent.
MOST_FAILURES_IN_A_ROW = 100
REST_SECONDS = 30


class TaskWorker(BaseWorker):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._context = context = context_of(crawler)
        self._witness = context.witness if context else Witness(crawler)
        self._witness.listeners.append(self._note)
        self._batch = Batch(self._lobby, context.launch.batch_size if context else LOCAL_BATCH_SIZE)
        self._idle_seconds = context.launch.idle_seconds if context else 0
        self._runs: dict[Task, Run] = {}
        self._queued = True
        self._busy_at, self._rest_until = time.monotonic(), 0.0
        self._failures_in_a_row = 0
        self._called = self._superseded = False
        self._seen_by_pipelines: set[int] = set()
        """The tasks whose failed try, in this process, had items."""
        if context:
            crawler.signals.connect(self._item_dropped, signals.item_dropped)
            crawler.signals.connect(self._keep_item, signals.item_scraped)

    def has_pending_requests(self) -> bool:
        lingering = time.monotonic() < self._busy_at + self._idle_seconds and not self._superseded
        # A result that is on its way may put its task back in the queue.
        return self._queued or bool(self._batch.held) or self._one_exchange.locked or lingering

    def next_request(self) -> Request | None:
        if request := self._queue.pop():
            self._step_of(request).is_queued = False
        return request

    def enqueue_request(self, request: Request) -> bool:
        if isinstance(step := self._tracer.successors.get(request), Step):
            to_itself = request.url in request.meta.get("redirect_urls", ())
            if wanted := self._is_new(step.of, request) or to_itself:
                self._hand_to_engine(request, self._tracer.successors.pop(request))
            return wanted
        parent = self._tracer.parents.pop(request, None)
        run = parent.of if isinstance(parent, Step) else self._runs.get(request.meta.get(TASK))  # type: ignore[arg-type]
        if run is None:
            logger.error("Dropped %s, which belongs to no task. Give it meta[%r].", request, TASK)
            return False
        return self._add_step(run, request)

    def _add_step(self, run: Run, request: Request) -> bool:
        if run.task._withdrawn or not self._is_new(run, request):
            return False
        if not run.can_afford(*budget_of(request, self._crawler)):
            return False
        if not run.has_begun:
            run.has_begun, run.dead_end = True, ""
        request.meta[TASK] = run.task
        run.steps.add(step := Step(NO_LEASE, of=run))
        self._hand_to_engine(request, step)
        return True

    def _is_new(self, run: Run, request: Request) -> bool:
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        return run.is_new(fingerprint, budget_of(request, self._crawler)[0]) or request.dont_filter

    async def _join(self) -> None:
        spider: Any = self._spider
        self._source = (
            self._context.link if self._context else LocalTasks(spider.tasks, spider.column)
        )
        if self._idle_seconds:
            self._launch(self._look_out())

    async def _leave(self) -> None:
        *earlier, last = self._batch.messages(taking=False)
        for message in (*earlier, last.model_copy(update={"leaving": True})):
            await run_in_thread(self._source.exchange_tasks, message)

    async def _look_out(self) -> None:
        """So that a caller's URL does not wait for the next round."""
        while not self._closing:
            if self._queued:  # and not to be had, so the answer would come at once
                await sleep(BACKLOG_POLL_SECONDS)
            elif not await run_in_thread(self._source.await_tasks):
                continue
            self._called = True
            self._bell.wake()
            await sleep(GATHER_SECONDS)

    async def _round(self) -> None:
        self._called = False
        await maybe_deferred_to_future(self._one_exchange.acquire())
        try:
            await self._exchange()
        finally:
            self._one_exchange.release()
        if self._batch.held:
            self._busy_at = time.monotonic()
        elif self._context:
            self._context.pulse.step()  # waiting for tasks is not a stall
        self._lobby.wake_engine()
        if not (self._called or self._batch.has_news):
            await self._bell.nap(POLL_SECONDS)
        if not all(run.is_done for run in self._batch.held.values()):
            await sleep(GATHER_SECONDS)

    async def _exchange(self) -> None:
        taking = self._is_taking and time.monotonic() >= self._rest_until
        for message in self._batch.messages(taking=taking):
            try:
                reply = await run_in_thread(self._source.exchange_tasks, message)
            except CrawlError as error:
                raise error if self._context else ValueError(str(error)) from None
            for position in reply.withdrawn:
                if run := self._batch.held.pop(position, None):
                    run.task._withdrawn = True
            for order in reply.orders:
                self._take_up(order)
            self._queued, self._superseded = reply.queued > 0, reply.superseded
            self._count([each.unit.outcome for each in message.results if each.unit.last])
        self._runs = {run.task: run for run in self._batch.held.values()}

    def _count(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes if not self._idle_seconds else ():
            self._failures_in_a_row = self._failures_in_a_row + 1 if outcome.is_failure else 0
        if outcomes and self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            logger.warning("Resting, after %d failed tasks in a row", self._failures_in_a_row)
            self._rest_until = time.monotonic() + REST_SECONDS

    def _take_up(self, order: TaskAssignment) -> None:
        run = Run(order, partial=getattr(self._spider, "partial_tasks", False))
        self._batch.held[order.position] = self._runs[run.task] = run
        self._launch(self._seed(run))

    async def _seed(self, run: Run) -> None:
        try:
            async for request in _each(self._spider.requests_for(run.task)):  # type: ignore[attr-defined]
                request.meta.update({TASK: run.task, "is_start_request": True})
                self._crawler.engine.crawl(request)
                if not run.has_begun:
                    run.dead_end = "its requests were dropped unsent; see allowed_domains"
        except CloseSpider:
            raise
        except Exception as error:
            logger.exception("requests_for raised for the task %r", run.task.key)
            run.output.note(Outcome.CALLBACK_ERROR, f"requests_for raised {describe(error)}")
        run.seeding = False
        if run.is_done:
            self._bell.wake()

    def _finished(self, work: Work) -> None:
        assert isinstance(work, Step)
        work.of.has_moved = True
        if work.outcome == Outcome.DEAD_END:
            work.of.dead_end = work.of.dead_end or work.cause
        if work.finished:
            work.of.steps.discard(work)
        if work.of.is_done and work.of.output.items and work.of.failures.units():
            self._seen_by_pipelines.add(work.of.order.position)
        if work.of.has_news:
            self._bell.wake()

    def _keep_item(self, item: Any, response: object) -> None:
        try:
            if not isinstance(step := self._tracer.work_behind(response), Step):
                raise CrawlError("an item came from none of a task's callbacks")
            step.of.output.items.append(encode_item(with_screenshot(item, response)))
        except CrawlError as error:
            self._witness.item_unstorable(error, response)

    def _item_dropped(self, response: object) -> None:
        step = self._tracer.work_behind(response)
        if isinstance(step, Step) and step.of.order.position in self._seen_by_pipelines:
            step.of.cut_short = "a pipeline dropped an item, perhaps as seen in a try that failed"

    def _note(self, request: Request | None, outcome: Outcome, cause: str) -> None:
        if request is None:
            return
        if isinstance(step := self._tracer.by_request.get(request), Step):
            step.note(outcome, cause)
            step.of.had_page |= outcome == Outcome.USABLE
            step.of.failures.note(request, outcome, cause)
        elif (
            outcome.is_failure
        ):  # a pipeline's download, which is for one of those in their callback
            for run in {work.of for work in self._tracer.in_callbacks if isinstance(work, Step)}:
                run.cut_short = f"a download may be missing: {cause}"

    def _step_of(self, request: Request) -> Step:
        step = self._tracer.by_request[request]
        assert isinstance(step, Step)
        return step


async def _each(made: Any) -> AsyncIterator[Request]:
    """requests_for may be a generator of either kind, or return requests, one request or none."""

    def checked(output: object) -> Request:
        if not isinstance(output, Request):
            raise TypeError(f"it gave a {type(output).__name__}, and may give only requests")
        return output

    if hasattr(made, "__aiter__"):
        async for output in made:
            yield checked(output)
    else:
        for output in [made] if isinstance(made, Request) else made or ():
            yield checked(output)
