"""One try of one task, and all that comes of it."""

from collections import Counter
from dataclasses import dataclass

from crawlplatform.attempt.failed_urls import Failures
from crawlplatform.cluster.frontier import RequestLease
from crawlplatform.meta import GONE
from crawlplatform.protocol import MAX_LOSSES_PER_TASK, Outcome, TaskAssignment, TaskResult
from crawlplatform.workers.leased_request import Work
from crawlplatform.workers.tasks.spider import Task

NO_LEASE = RequestLease("", "", 0)
MOST_UNSENT_ITEMS = 200
ANSWERS = {f"HTTP {status}" for status in GONE}


class Run:
    def __init__(self, order: TaskAssignment, *, partial: bool) -> None:
        self.order, self.task = order, Task(order.key, order.data)
        self.task._turn = order.turn
        self.output = Work(NO_LEASE, unit=f"task{order.position}")
        self.steps: set[Step] = set()
        self.failures = Failures()
        self.seeding = self.has_moved = True
        self.has_begun = self.had_page = False
        self.dead_end = self.cut_short = ""
        self._partial = partial
        self._seen: set[tuple[bytes, str]] = set()
        self._spent: Counter[str] = Counter()

    @property
    def is_done(self) -> bool:
        return not (self.seeding or self.steps)

    @property
    def has_news(self) -> bool:
        return self.is_done or len(self.output.items) >= MOST_UNSENT_ITEMS

    def is_new(self, fingerprint: bytes, budget: str) -> bool:
        new = (fingerprint, budget) not in self._seen
        self._seen.add((fingerprint, budget))
        return new

    def can_afford(self, budget: str, most: int) -> bool:
        self._spent[budget] += 1
        if budget and self._spent[budget] > most:
            self.cut_short = f"it stopped at its budget, {budget} = {most}"
            return False
        return True

    def take_results(self) -> list[TaskResult]:
        """Its items so far and, once it is done, how it went."""
        output, losses, final = self.output, [], False
        if self.is_done:
            losses = self.failures.units()
            final = self._conclude([f"{each.cause} at {each.url}" for each in losses])
        if output.outcome.is_failure:
            output.items, losses = [], []
        results = [
            TaskResult(position=self.order.position, turn=self.order.turn, unit=unit, final=final)
            for unit in output.take_units()
        ]
        results[-1].losses = losses[:MAX_LOSSES_PER_TASK]
        return results

    def _conclude(self, faults: list[str]) -> bool:
        """Return whether another try would be in vain."""
        output, tolerated = self.output, self._partial and self.had_page
        output.finished = True
        if faults and not tolerated:
            output.note(Outcome.LOST, faults[0])
        elif not self.had_page and self.dead_end and self.dead_end not in ANSWERS:
            output.note(Outcome.LOST, self.dead_end)
            return True
        else:
            lost = f"it lost {len(faults):,} of its pages, as with {faults[0]}" if faults else ""
            output.note(Outcome.USABLE, lost or self.cut_short)
        return False


@dataclass(eq=False, kw_only=True)
class Step(Work):
    """One of a task's requests, through its retries and redirects."""

    of: Run
    is_queued: bool = True
