"""The tasks that one attempt holds, and what it says of them."""

from collections import Counter
from collections.abc import Iterator

from crawlplatform.protocol import MAX_TASKS_HELD, TaskExchange
from crawlplatform.throttle.waiting import Lobby
from crawlplatform.workers.leased_request import in_batches
from crawlplatform.workers.tasks.task_try import Run

SPARE = 10  # times the batch, for tasks that wait for their domain
ENOUGH_OF_A_DOMAIN = 4


class Batch:
    def __init__(self, lobby: Lobby, size: int) -> None:
        self.held: dict[int, Run] = {}
        self._lobby, self._size = lobby, size

    @property
    def has_news(self) -> bool:
        return any(run.has_news for run in self.held.values())

    def messages(self, *, taking: bool) -> Iterator[TaskExchange]:
        """As many as the results need. What is done is let go, and the last one asks for more."""
        ready = [run for run in self.held.values() if run.has_news]
        results = {id(each.unit): each for run in ready for each in run.take_results()}
        *earlier, last = list(in_batches([each.unit for each in results.values()])) or [[]]
        for units in (*earlier, last):
            message = TaskExchange(results=[results[id(unit)] for unit in units])
            for result in (each for each in message.results if each.unit.last):
                self.held.pop(result.position, None)
            message.holding = list(self.held)
            message.moving = [at for at, run in self.held.items() if self._is_moving(run)]
            if taking and units is last:
                self._ask_for_more(message)
            yield message

    def _is_moving(self, run: Run) -> bool:
        """Waiting for its turn counts."""
        moved, run.has_moved = run.has_moved, False
        waits = (step.is_queued or step.domain in self._lobby for step in run.steps)
        return moved or any(waits) or bool(self._lobby.outage)

    def _is_stuck(self, run: Run) -> bool:
        return bool(run.steps) and all(self._lobby.is_stuck(step.domain) for step in run.steps)

    def _ask_for_more(self, message: TaskExchange) -> None:
        busy = [run for run in self.held.values() if not self._is_stuck(run)]
        if any(run.order.suspect for run in busy):
            return
        by_domain = Counter(run.order.domain for run in self.held.values() if run.order.domain)
        message.avoid = [name for name, count in by_domain.items() if count >= ENOUGH_OF_A_DOMAIN]
        message.idle = not busy
        message.has_suspect = any(run.order.suspect for run in self.held.values())
        at_work = sum(run.order.domain not in message.avoid for run in busy)
        room = min(SPARE * self._size, MAX_TASKS_HELD) - len(self.held)
        # Not for each task that ends, which would make a call of every one.
        if by_domain or at_work <= self._size // 2:
            message.want = max(0, min(self._size - at_work, room))
