"""One try of one task: its requests, its items and its outcome."""

from collections import Counter
from dataclasses import dataclass

from crawlplatform.attempt.failed_urls import FailedUrls
from crawlplatform.cluster.frontier import RequestLease
from crawlplatform.exceptions import TOO_COSTLY
from crawlplatform.meta import GONE
from crawlplatform.protocol import MAX_LOSSES_PER_TASK, Outcome, TaskAssignment, TaskResult
from crawlplatform.task import Task
from crawlplatform.workers.leased_request import LeasedRequest

NO_LEASE = RequestLease("", "", 0)
MAX_UNSENT_ITEMS = 200
GONE_CAUSES = {f"HTTP {status}" for status in GONE}


class TaskTry:
    def __init__(self, assignment: TaskAssignment, *, partial: bool) -> None:
        self.assignment, self.task = assignment, Task(assignment.key, assignment.data)
        self.task.claim_number = assignment.turn
        self.output = LeasedRequest(NO_LEASE, unit=f"task{assignment.position}")
        self.requests: set[TaskRequest] = set()
        self.failures = FailedUrls()
        self.is_starting = self.has_progressed = True
        self.has_begun = False
        self.pages = 0
        self.dead_end = self.incomplete_because = ""
        self._partial = partial
        self._seen: set[tuple[bytes, str]] = set()
        self._spent: Counter[str] = Counter()

    @property
    def is_done(self) -> bool:
        return not (self.is_starting or self.requests)

    @property
    def has_results(self) -> bool:
        return self.is_done or len(self.output.items) >= MAX_UNSENT_ITEMS

    def is_new(self, fingerprint: bytes, budget: str) -> bool:
        new = (fingerprint, budget) not in self._seen
        self._seen.add((fingerprint, budget))
        return new

    def spend_budget(self, budget: str, maximum: int) -> bool:
        self._spent[budget] += 1
        if budget and self._spent[budget] > maximum:
            self.task.exhausted_budget = f"{budget} = {maximum}"
            return False
        return True

    def take_results(self) -> list[TaskResult]:
        """Remove and return the items so far. Once the task is done, add its outcome."""
        output, losses, final = self.output, [], False
        if self.is_done:
            losses = self.failures.units()
            final = self._conclude([f"{each.cause} at {each.url}" for each in losses])
        if output.outcome.is_failure:
            output.items, losses = [], []
        results = [
            TaskResult(
                position=self.assignment.position, turn=self.assignment.turn, unit=unit, final=final
            )
            for unit in output.take_units()
        ]
        results[-1].losses = losses[:MAX_LOSSES_PER_TASK]
        results[-1].pages = self.pages
        results[-1].not_found = not self.pages and self.dead_end in GONE_CAUSES
        return results

    def _conclude(self, faults: list[str]) -> bool:
        """Set the task's outcome. Return True for a failure that another try would repeat."""
        output, tolerated = self.output, self._partial and self.pages
        output.finished = True
        if faults and not tolerated:
            output.record(Outcome.LOST, faults[0])
            return TOO_COSTLY in faults[0]
        if not self.pages and self.dead_end and self.dead_end not in GONE_CAUSES:
            output.record(Outcome.LOST, self.dead_end)
            return True
        lost = f"it lost {len(faults):,} of its pages, as with {faults[0]}" if faults else ""
        budget = self.task.exhausted_budget
        stopped = budget and f"it stopped at its budget, {budget}"
        output.record(Outcome.USABLE, lost or self.incomplete_because or stopped)
        return False


@dataclass(eq=False, kw_only=True)
class TaskRequest(LeasedRequest):
    """One of a task's requests, through its retries and redirects."""

    task_try: TaskTry
    is_queued: bool = True
