"""Adjusts the stored times after the database's clock has been stepped."""

from functools import partial

from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store import future_times
from scheduler.store.cluster import lease
from scheduler.store.schedules import rewinding


class ClockAdjustment:
    """Every step can be repeated, so a new leader finishes what its predecessor began."""

    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            if (step := lease.pending_clock_step(tx)) is None:
                return UNTIL_WOKEN
        for timer in future_times.TIMERS:
            with self._guard.isolating(f"the times in {timer.column}"):
                self._leader.write_in_batches(partial(future_times.pull_back, timer=timer))
        with self._guard.isolating("the schedules' times"):
            self._leader.write_in_batches(rewinding.Rewinder().run_batch)
            self._leader.write_in_batches(rewinding.delete_unplanned_ticks)
        # Not fenced: this locks the lease, which a takeover locks before the fence.
        with self._leader.db.write() as tx:
            lease.clear_clock_step(tx, step)  # first, since fenced writes lock attempts after it
            future_times.discount_step(tx, step)
        return None
