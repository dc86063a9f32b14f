"""Turns due times into ticks, and ticks into jobs."""

import time
from collections.abc import Callable

from scheduler.loops.bad_rows import INTERRUPTIONS, RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.database import Transaction
from scheduler.store.schedules import ticks

SCHEDULES_PER_TRANSACTION = 250
TRANSACTIONS_PER_ROUND = 4
MAX_RUN_SECONDS = 5
MAX_DEADLINE_SECONDS = 60


class CronLoop:
    """Takes the schedules by earliest deadline, so that a frequent one never waits behind a crowd.

    A schedule's deadline is one interval after it was found due, or a minute if that is sooner.
    """

    def __init__(self, leader: Leadership, dispatch: Callable[[], object]) -> None:
        self._leader, self._dispatch = leader, dispatch
        self._guard = RowGuard(leader)
        self._deadlines: dict[str, float] = {}
        self._short_intervals: dict[str, float] = {}

    def run_once(self) -> Sleep:
        stop_at = time.monotonic() + MAX_RUN_SECONDS
        while self._run_round() and time.monotonic() < stop_at:
            pass
        if self._deadlines:
            return None
        with self._leader.db.read() as tx:
            wait = ticks.wait_until_first_due(tx)
        return UNTIL_WOKEN if wait is None else wait.total_seconds()

    def _run_round(self) -> bool:
        """Return whether some schedules are still waiting for their turn."""
        if not (names := self._most_urgent_first()):
            return False
        for _ in range(TRANSACTIONS_PER_ROUND):
            if names:
                self._advance(names[:SCHEDULES_PER_TRANSACTION])
                names = [name for name in names if name in self._deadlines]
        self._dispatch()
        return bool(names)

    def _most_urgent_first(self) -> list[str]:
        skipped, now = self._guard.skipped(), time.monotonic()
        with self._leader.db.read() as tx:
            names = [name for name in ticks.schedules_with_work(tx) if name not in skipped]
        self._deadlines = {
            name: self._deadlines.get(name)
            or now + self._short_intervals.get(name, MAX_DEADLINE_SECONDS)
            for name in names
        }
        return sorted(names, key=self._deadlines.__getitem__)

    def _advance(self, names: list[str]) -> None:
        outages, left = self._leader.outages(), []
        try:
            with self._leader.write() as tx:
                left = ticks.advance(tx, names, outages)
                self._note_intervals(tx, names)
        except INTERRUPTIONS:
            raise
        except Exception:  # one bad row undid the batch, so take the schedules one at a time
            self._guard.write_each(
                names,
                lambda tx, name: ticks.advance(tx, [name], outages),
                on_failure=ticks.miss_due,
            )
        for name in set(names).difference(left):
            del self._deadlines[name]

    def _note_intervals(self, tx: Transaction, names: list[str]) -> None:
        for name, wait in ticks.waits_until_due(tx, names).items():
            if 0 < wait.total_seconds() < MAX_DEADLINE_SECONDS:
                self._short_intervals[name] = wait.total_seconds()
            else:
                self._short_intervals.pop(name, None)
