"""Queues the replays that refill a schedule's failed windows once a repair has been applied."""

from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.repairs import refills


class RefillLoop:
    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            waiting = refills.waiting(tx)
        self._guard.write_each(waiting, refills.queue_some)
        return None if waiting else UNTIL_WOKEN
