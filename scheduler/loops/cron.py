"""Turns due times into ticks, and ticks into jobs."""

from collections.abc import Callable

from scheduler.loops.bad_rows import INTERRUPTIONS, RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.store.schedules import ticks

SCHEDULES_PER_TRANSACTION = 250
SCHEDULES_PER_ROUND = 1000


class CronLoop:
    def __init__(self, leader: Leadership, dispatch: Callable[[], object]) -> None:
        self._leader, self._dispatch = leader, dispatch
        self._guard = RowGuard(leader)

    def run_once(self) -> None:
        skipped = self._guard.skipped()
        with self._leader.db.read() as tx:
            names = [name for name in ticks.schedules_with_work(tx) if name not in skipped]
        for start in range(0, len(names), SCHEDULES_PER_ROUND):
            this_round = names[start : start + SCHEDULES_PER_ROUND]
            for first in range(0, len(this_round), SCHEDULES_PER_TRANSACTION):
                self._advance(this_round[first : first + SCHEDULES_PER_TRANSACTION])
            self._dispatch()

    def _advance(self, names: list[str]) -> None:
        try:
            with self._leader.write() as tx:
                ticks.advance(tx, names)
        except INTERRUPTIONS:
            raise
        except Exception:  # one bad row undid the batch, so take the schedules one at a time
            self._guard.write_each(
                names, lambda tx, name: ticks.advance(tx, [name]), on_failure=ticks.miss_due
            )
