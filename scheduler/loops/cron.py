"""Turns due times into ticks, and ticks into jobs."""

from scheduler.loops.leadership import Leadership
from scheduler.store import ticks


class Cron:
    def __init__(self, leader: Leadership) -> None:
        self._leader = leader

    def run_once(self) -> None:
        with self._leader.db.read() as tx:
            names = ticks.schedules_with_work(tx)
        self._leader.for_each(names, ticks.advance)
