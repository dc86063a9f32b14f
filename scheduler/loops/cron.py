"""Turns due times into ticks, and ticks into jobs."""

from collections.abc import Callable

from crawlplatform.errors import UnavailableError
from scheduler.loops.leadership import Leadership
from scheduler.store.cluster.lease import LeadershipLostError
from scheduler.store.schedules import ticks

SCHEDULES_PER_TRANSACTION = 250
SCHEDULES_PER_ROUND = 1000


class CronLoop:
    def __init__(self, leader: Leadership, dispatch: Callable[[], object]) -> None:
        self._leader, self._dispatch = leader, dispatch

    def run_once(self) -> None:
        with self._leader.db.read() as tx:
            names = ticks.schedules_with_work(tx)
        for start in range(0, len(names), SCHEDULES_PER_ROUND):
            this_round = names[start : start + SCHEDULES_PER_ROUND]
            for first in range(0, len(this_round), SCHEDULES_PER_TRANSACTION):
                self._advance(this_round[first : first + SCHEDULES_PER_TRANSACTION])
            self._dispatch()

    def _advance(self, names: list[str]) -> None:
        try:
            with self._leader.write() as tx:
                ticks.advance(tx, names)
        except (LeadershipLostError, UnavailableError):
            raise
        except Exception:  # of one bad row, which is then found and logged
            self._leader.for_each([[name] for name in names], ticks.advance)
