"""The tasks that one attempt holds, and the messages that report on them to the scheduler."""

from collections import Counter
from collections.abc import Iterator

from crawlplatform.context import CrawlContext
from crawlplatform.protocol import MAX_TASKS_HELD, TaskExchange
from crawlplatform.task import task_of
from crawlplatform.workers.leased_request import in_batches
from crawlplatform.workers.tasks.task_try import TaskTry

MAX_BATCHES_HELD = 10  # the extra room is for tasks that wait for their domain
MAX_TASKS_PER_DOMAIN = 4


class TaskBatch:
    def __init__(self, context: CrawlContext, size: int) -> None:
        self.held: dict[int, TaskTry] = {}
        self._waiting, self._backend, self._size = context.waiting, context.backend, size
        self._bodies, self._unread_pages = context.bodies, context.unread_pages

    @property
    def has_results(self) -> bool:
        return any(task_try.has_results for task_try in self.held.values())

    def messages(self, *, taking: bool) -> Iterator[TaskExchange]:
        """Yield the results, and drop the finished tasks. The last message asks for more tasks."""
        ready = [task_try for task_try in self.held.values() if task_try.has_results]
        results = {id(each.unit): each for task_try in ready for each in task_try.take_results()}
        *earlier, last = list(in_batches([each.unit for each in results.values()])) or [[]]
        for units in (*earlier, last):
            message = TaskExchange(results=[results[id(unit)] for unit in units])
            for result in (each for each in message.results if each.unit.last):
                self.held.pop(result.position, None)
            message.holding = list(self.held)
            message.moving = self._moving()
            if taking and units is last:
                self._ask_for_more(message)
            yield message

    def _moving(self) -> list[int]:
        """A task whose page waits for other large pages is not to blame for the time."""
        behind = set(map(task_of, [*self._bodies.waiting, *self._unread_pages]))
        held = self.held.items()
        return [at for at, each in held if self._is_progressing(each) or each.task in behind]

    def _is_progressing(self, task_try: TaskTry) -> bool:
        """A task that is waiting for its domain's limit or for Redis counts as progressing."""
        moved, task_try.has_progressed = task_try.has_progressed, False
        waits = (each.is_queued or each.domain in self._waiting for each in task_try.requests)
        return moved or any(waits) or bool(self._backend.outage)

    def _is_stuck(self, task_try: TaskTry) -> bool:
        requests = task_try.requests
        return bool(requests) and all(self._waiting.is_stuck(each.domain) for each in requests)

    def _ask_for_more(self, message: TaskExchange) -> None:
        busy = [each for each in self.held.values() if not self._is_stuck(each)]
        if any(each.assignment.suspect for each in busy):
            return
        by_domain = Counter(filter(None, (each.assignment.domain for each in self.held.values())))
        message.avoid = [name for name, count in by_domain.items() if count >= MAX_TASKS_PER_DOMAIN]
        message.idle = not busy
        message.has_suspect = any(each.assignment.suspect for each in self.held.values())
        at_work = sum(each.assignment.domain not in message.avoid for each in busy)
        room = min(MAX_BATCHES_HELD * self._size, MAX_TASKS_HELD) - len(self.held)
        # Refill only when half empty, to avoid a call to the scheduler for every finished task.
        if by_domain or at_work <= self._size // 2:
            message.want = max(0, min(self._size - at_work, room))
