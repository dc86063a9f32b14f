"""Stores the changes of each job that has a key, and raises the alerts of watches."""

import time

from crawlplatform.errors import ConflictError
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store import batches
from scheduler.store.cluster import replicas
from scheduler.store.cluster.lease import LeadershipLostError
from scheduler.store.results import comparison_steps, comparisons
from scheduler.store.results.comparisons import NUMBERS_PER_SCAN, Queue

JOBS_PER_ROUND = 20
# How long each queue is served in one run. No step is begun after that.
PROMPT_SECONDS = 2.0
BACKGROUND_SECONDS = 0.1


class ComparisonLoop:
    """Jobs take turns of one step each, so that a large job holds up no other."""

    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)
        self._postponed: set[int] = set()
        self._scan_epoch: int | None = None
        self._unscanned = 0
        """The job numbers up to this one have yet to be scanned."""

    def run_once(self) -> Sleep:
        self._postponed.clear()
        is_done = self._serve(Queue.PROMPT, PROMPT_SECONDS)
        is_done &= self._serve(Queue.BACKGROUND, BACKGROUND_SECONDS) and self._scan()
        return UNTIL_WOKEN if is_done and not self._postponed else None

    def _serve(self, queue: Queue, seconds: float) -> bool:
        """Return whether the queue has no more work."""
        deadline = time.monotonic() + seconds
        while True:
            with self._leader.db.read() as tx:
                skipped = self._guard.skipped() | self._postponed
                numbers = comparisons.waiting(tx, queue, skipped, JOBS_PER_ROUND)
            if not numbers:
                return True
            for number in numbers:
                with self._guard.isolating(number):
                    self._take_step(number)
                if time.monotonic() >= deadline:
                    return False
            batches.pause()

    def _take_step(self, job_number: int) -> None:
        try:
            if step := comparison_steps.prepare(self._leader.db, job_number):
                with self._leader.write() as tx:
                    comparison_steps.store(tx, step)
        except LeadershipLostError:
            raise
        except ConflictError:  # the next run tries again
            self._postponed.add(job_number)

    def _scan(self) -> bool:
        """Look through the jobs, newest first, for those that version 0.1.0 has ended or expired.

        Each leader does so once, and again after such a scheduler has been running. Return
        whether no job is left to scan.
        """
        with self._leader.db.read() as tx:
            if not replicas.all_have(tx, "0.2.0"):
                self._scan_epoch = None
                return False
            if self._scan_epoch != self._leader.epoch:
                self._scan_epoch = self._leader.epoch
                self._unscanned = comparisons.highest_number(tx)
            if self._unscanned <= 0:
                return True
            found = comparisons.overlooked(tx, self._unscanned)
        for numbers in batches.split(found[: 2 * JOBS_PER_ROUND], JOBS_PER_ROUND):
            with self._leader.write() as tx:
                comparisons.add_overlooked(tx, numbers)
            self._unscanned = numbers[-1] - 1
        if not found:
            self._unscanned -= NUMBERS_PER_SCAN
        return False
