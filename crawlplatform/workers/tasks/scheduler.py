"""Scrapy's scheduler for an attempt that works on tasks.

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

from crawlplatform import scrapy_internals
from crawlplatform.attempt.encoding import encode_item, with_screenshot
from crawlplatform.errors import CrawlError, describe
from crawlplatform.meta import TASK
from crawlplatform.protocol import Outcome, TaskAssignment
from crawlplatform.responses import redirects_back
from crawlplatform.task import Task, task_of
from crawlplatform.workers.base import LeasingScheduler
from crawlplatform.workers.leased_request import budget_of
from crawlplatform.workers.tasks.batch import TaskBatch
from crawlplatform.workers.tasks.local import LocalTasks
from crawlplatform.workers.tasks.task_try import NO_LEASE, TaskRequest, TaskTry

logger = logging.getLogger(__name__)

LOCAL_BATCH_SIZE = 15
POLL_SECONDS = 1.0
BACKLOG_POLL_SECONDS = 0.2
BATCH_SECONDS, SECONDS_PER_TASK = 0.03, 0.001
# This many failures in a row point to a problem with the site, so the worker pauses to save tries.
MAX_FAILURES_IN_A_ROW = 100
PAUSE_SECONDS = 30


class TaskScheduler(LeasingScheduler[TaskRequest]):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        launch = self._attempt.launch if self._attempt else None
        self._batch = TaskBatch(self._context, launch.batch_size if launch else LOCAL_BATCH_SIZE)
        self._idle_seconds = launch.idle_seconds if launch else 0
        self._tries: dict[Task | None, TaskTry] = {}
        self._has_backlog = True
        self._busy_at, self._paused_until = time.monotonic(), 0.0
        self._failures_in_a_row = 0
        self._tasks_arrived = self._superseded = False
        self._seen_by_pipelines: set[int] = set()
        """The tasks whose failed try, in this process, had items."""
        if self._attempt:
            crawler.signals.connect(self._item_dropped, signals.item_dropped)
            crawler.signals.connect(self._keep_item, signals.item_scraped)

    def has_pending_requests(self) -> bool:
        lingering = time.monotonic() < self._busy_at + self._idle_seconds and not self._superseded
        # A result that is being sent may put its task back in the queue.
        return (
            self._has_backlog or bool(self._batch.held) or self._exchange_lock.locked or lingering
        )

    def next_request(self) -> Request | None:
        if request := self._queue.pop():
            self._tracker.by_request[request].is_queued = False
        return request

    def enqueue_request(self, request: Request) -> bool:
        if tracked := self._tracker.successors.get(request):
            if wanted := self._is_new(tracked.task_try, request) or redirects_back(request):
                self._queue_locally(request, self._tracker.successors.pop(request))
            return wanted
        parent = self._tracker.parents.pop(request, None)
        task_try = parent.task_try if parent else self._tries.get(task_of(request))
        if task_try is None:
            logger.error("Dropped %s, which belongs to no task. Give it meta[%r].", request, TASK)
            return False
        return self._add_request(task_try, request)

    def _add_request(self, task_try: TaskTry, request: Request) -> bool:
        if task_try.task.is_cancelled or not self._is_new(task_try, request):
            return False
        if not task_try.spend_budget(*budget_of(request, self._crawler.settings)):
            return False
        if not task_try.has_begun:
            task_try.has_begun, task_try.dead_end = True, ""
        request.meta[TASK] = task_try.task
        task_try.requests.add(tracked := TaskRequest(NO_LEASE, task_try=task_try))
        self._queue_locally(request, tracked)
        return True

    def _is_new(self, task_try: TaskTry, request: Request) -> bool:
        fingerprint = self._crawler.request_fingerprinter.fingerprint(request)
        budget, _ = budget_of(request, self._crawler.settings)
        return task_try.is_new(fingerprint, budget) or request.dont_filter

    async def _join(self) -> None:
        spider: Any = self._spider
        self._source = (
            self._attempt.scheduler
            if self._attempt
            else LocalTasks(spider.tasks, spider.column, spider.tasks_encoding)
        )
        if self._idle_seconds:
            self._run_in_background(self._watch_for_tasks())

    async def _leave(self) -> None:
        *earlier, last = self._batch.messages(taking=False)
        for message in (*earlier, last.model_copy(update={"leaving": True})):
            await run_in_thread(self._source.exchange_tasks, message)

    async def _watch_for_tasks(self) -> None:
        """Long-poll for new tasks, so that a URL from POST /crawl starts at once."""
        while not self._closing:
            if self._has_backlog:  # the long poll would return at once
                await sleep(BACKLOG_POLL_SECONDS)
            elif not await run_in_thread(self._source.await_tasks):
                continue
            self._tasks_arrived = True
            self._wakeup.wake()
            await sleep(BATCH_SECONDS)

    async def _run_once(self) -> None:
        self._tasks_arrived = False
        await maybe_deferred_to_future(self._exchange_lock.acquire())
        try:
            await self._exchange()
        finally:
            self._exchange_lock.release()
        if self._batch.held:
            self._busy_at = time.monotonic()
        else:
            self._context.report_progress()  # waiting for tasks is not a stall
        scrapy_internals.wake_engine(self._crawler)
        if not (self._tasks_arrived or self._batch.has_results):
            await self._wakeup.sleep(POLL_SECONDS)
        if not all(task_try.is_done for task_try in self._batch.held.values()):
            await sleep(self._batch_seconds)

    @property
    def _batch_seconds(self) -> float:
        """How long results collect. An exchange lists every task held, so many wait for longer."""
        if self._idle_seconds:  # a caller of POST /crawl is waiting
            return BATCH_SECONDS
        return min(max(len(self._batch.held) * SECONDS_PER_TASK, BATCH_SECONDS), POLL_SECONDS)

    async def _exchange(self) -> None:
        taking = self._is_taking and time.monotonic() >= self._paused_until
        for message in self._batch.messages(taking=taking):
            try:
                reply = await run_in_thread(self._source.exchange_tasks, message)
            except CrawlError as error:
                raise error if self._attempt else ValueError(str(error)) from None
            for position in reply.withdrawn:
                if task_try := self._batch.held.pop(position, None):
                    task_try.task.is_cancelled = True
            for assignment in reply.orders:
                self._accept(assignment)
            self._has_backlog, self._superseded = reply.queued > 0, reply.superseded
            self._pause_if_failing(
                [each.unit.outcome for each in message.results if each.unit.last]
            )
        self._tries = {task_try.task: task_try for task_try in self._batch.held.values()}

    def _pause_if_failing(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes if not self._idle_seconds else ():
            self._failures_in_a_row = self._failures_in_a_row + 1 if outcome.is_failure else 0
        if outcomes and self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            logger.warning("Pausing, after %d failed tasks in a row", self._failures_in_a_row)
            self._paused_until = time.monotonic() + PAUSE_SECONDS

    def _accept(self, assignment: TaskAssignment) -> None:
        task_try = TaskTry(assignment, partial=getattr(self._spider, "partial_tasks", False))
        self._batch.held[assignment.position] = self._tries[task_try.task] = task_try
        self._run_in_background(self._start_requests(task_try))

    async def _start_requests(self, task_try: TaskTry) -> None:
        try:
            async for request in _as_requests(self._spider.requests_for(task_try.task)):  # type: ignore[attr-defined]
                request.meta.update({TASK: task_try.task, "is_start_request": True})
                self._crawler.engine.crawl(request)
                if not task_try.has_begun:
                    task_try.dead_end = "its requests were dropped unsent; see allowed_domains"
        except CloseSpider:
            raise
        except Exception as error:
            logger.exception("requests_for raised for the task %r", task_try.task.key)
            task_try.output.record(Outcome.CALLBACK_ERROR, f"requests_for raised {describe(error)}")
        task_try.is_starting = False
        if task_try.is_done:
            self._wakeup.wake()

    def _finished(self, leased: TaskRequest) -> None:
        task_try = leased.task_try
        task_try.has_progressed = True
        if leased.outcome == Outcome.DEAD_END:
            task_try.dead_end = task_try.dead_end or leased.cause
        if leased.finished:
            task_try.requests.discard(leased)
        if task_try.is_done and task_try.output.items and task_try.failures.units():
            self._seen_by_pipelines.add(task_try.assignment.position)
        if task_try.has_results:
            self._wakeup.wake()

    def _keep_item(self, item: Any, response: object) -> None:
        try:
            if not (tracked := self._tracker.request_behind(response)):
                raise CrawlError("an item came from none of a task's callbacks")
            tracked.task_try.output.items.append(encode_item(with_screenshot(item, response)))
        except CrawlError as error:
            self._outcomes.item_unstorable(error, response)

    def _item_dropped(self, response: object) -> None:
        tracked = self._tracker.request_behind(response)
        if tracked and tracked.task_try.assignment.position in self._seen_by_pipelines:
            cause = "a pipeline dropped an item, perhaps as seen in a try that failed"
            tracked.task_try.incomplete_because = cause

    def _record_outcome(self, request: Request | None, outcome: Outcome, cause: str) -> None:
        if request is None:
            return
        if tracked := self._tracker.by_request.get(request):
            tracked.record(outcome, cause)
            tracked.task_try.pages += outcome == Outcome.USABLE
            tracked.task_try.failures.record(request, outcome, cause)
        elif outcome.is_failure:
            # A pipeline's download failed. It belongs to one of the tasks that are in a callback.
            for each in self._tracker.in_callbacks:
                each.task_try.incomplete_because = f"a download may be missing: {cause}"


async def _as_requests(returned: Any) -> AsyncIterator[Request]:
    """``requests_for`` may be a sync or async generator, or return a list, a request or None."""

    def checked(output: object) -> Request:
        if not isinstance(output, Request):
            raise TypeError(f"it gave a {type(output).__name__}, and may give only requests")
        return output

    if hasattr(returned, "__aiter__"):
        async for output in returned:
            yield checked(output)
    else:
        for output in [returned] if isinstance(returned, Request) else returned or ():
            yield checked(output)
