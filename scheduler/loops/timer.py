"""An APScheduler scheduler and trigger whose intervals are measured on the monotonic clock.

APScheduler plans by the wall clock. If that is set back an hour, it runs nothing for an hour. If it
is set forward, APScheduler lists every run that it has missed.
"""

import time
from datetime import UTC, datetime, timedelta

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

MIN_STEP_SECONDS = 0.05
# The wall clock may be stepped while a wait is being worked out, so no wait is trusted for longer.
MAX_WAIT_SECONDS = 0.25


class Repeat(BaseTrigger):  # type: ignore[misc]  # APScheduler ships no types
    """Fires at ``phase`` plus multiples of ``interval``, and never makes up for a missed run."""

    def __init__(self, interval: timedelta, phase: datetime) -> None:
        self.interval, self._phase = interval, phase

    def __str__(self) -> str:
        return f"every {self.interval.total_seconds():g} s"

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return now + self.interval - (now - self._phase) % self.interval


class MonotonicScheduler(BackgroundScheduler):  # type: ignore[misc]
    """When the wall clock is stepped, moves each job's next run by as much. Jobs use ``Repeat``."""

    def __init__(self, **options: object) -> None:
        super().__init__(timezone=UTC, **options)
        self._offset = _wall_clock_offset()

    def _process_jobs(self) -> float:
        offset = _wall_clock_offset()
        step, self._offset = offset - self._offset, offset
        if abs(step) > MIN_STEP_SECONDS:
            self._move_jobs(timedelta(seconds=step))
        wait: float | None = super()._process_jobs()
        return MAX_WAIT_SECONDS if wait is None else min(wait, MAX_WAIT_SECONDS)

    def _move_jobs(self, step: timedelta) -> None:
        now = datetime.now(UTC)
        for job in self.get_jobs():
            # A job that was planned just after the step has been moved already.
            job.modify(next_run_time=min(job.next_run_time + step, now + job.trigger.interval))


def _wall_clock_offset() -> float:
    return time.time() - time.monotonic()
