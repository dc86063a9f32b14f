"""Starts the loops' runs with APScheduler, at intervals that are measured on the monotonic clock.

APScheduler plans by the wall clock. If that is set back an hour, it runs nothing for an hour. If it
is set forward, APScheduler lists every run that it has missed.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from queue import SimpleQueue

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from scheduler.loops.loop import Loop

MIN_STEP_SECONDS = 0.05
# The wall clock may be stepped while a wait is being worked out, so no wait is trusted for longer.
MAX_WAIT_SECONDS = 0.5


class LoopTrigger(BaseTrigger):  # type: ignore[misc]  # APScheduler ships no types
    """Fires at the multiples of a loop's interval at which it is awake. No run is made up for."""

    def __init__(self, loop: Loop, second: datetime) -> None:
        self.interval = timedelta(seconds=loop.every)
        self._loop, self._phase = loop, second + timedelta(seconds=loop.offset)

    def __str__(self) -> str:
        return f"every {self._loop.every:g} s"

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        awake = now + timedelta(seconds=self._loop.seconds_asleep)
        return awake + self.interval - (awake - self._phase) % self.interval


class LoopTimer(BackgroundScheduler):  # type: ignore[misc]
    """What is due is read from the database, so a run that APScheduler skips loses nothing.

    Only the timer's own thread changes its jobs. A loop that did so during ``shutdown`` would wait
    for a lock that ``shutdown`` holds while it waits for that loop.
    """

    def __init__(self, loops: Sequence[Loop]) -> None:
        super().__init__(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(loops))},  # one that hangs delays no other
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._offset = _wall_clock_offset()
        self._to_plan: SimpleQueue[Loop] = SimpleQueue()
        second = datetime.now(UTC).replace(microsecond=0)
        self._job_of = {
            loop: self.add_job(self._run, LoopTrigger(loop, second), [loop], name=loop.name)
            for loop in loops
        }

    def wake_loops(self) -> None:
        self._plan_again([loop for loop in self._job_of if loop.wake()])

    def _run(self, loop: Loop) -> None:
        loop()
        if loop.seconds_asleep:
            self._plan_again([loop])

    def _plan_again(self, loops: Sequence[Loop]) -> None:
        for loop in loops:
            self._to_plan.put(loop)
        if loops:
            self.wakeup()

    def _process_jobs(self) -> float:
        offset = _wall_clock_offset()
        step, self._offset = offset - self._offset, offset
        if abs(step) > MIN_STEP_SECONDS:
            self._move_jobs(timedelta(seconds=step))
        while not self._to_plan.empty():
            self._plan(self._to_plan.get())
        wait: float | None = super()._process_jobs()
        return MAX_WAIT_SECONDS if wait is None else min(wait, MAX_WAIT_SECONDS)

    def _plan(self, loop: Loop) -> None:
        job, now = self._job_of[loop], datetime.now(UTC)
        planned = now if loop.should_run_now else job.trigger.get_next_fire_time(None, now)
        if planned < job.next_run_time or loop.seconds_asleep:
            with suppress(JobLookupError):  # the timer is shutting down
                job.modify(next_run_time=planned)

    def _move_jobs(self, step: timedelta) -> None:
        now = datetime.now(UTC)
        for job in self.get_jobs():
            # A job that was planned just after the step has been moved already.
            job.modify(next_run_time=min(job.next_run_time + step, now + job.trigger.interval))


def _wall_clock_offset() -> float:
    return time.time() - time.monotonic()
