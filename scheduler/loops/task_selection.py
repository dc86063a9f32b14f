"""Chooses the tasks of each queued job that has ``revisit``. No tick waits for that."""

from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.jobs import queue
from scheduler.store.tasks import selection


class TaskSelection:
    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)

    def run_once(self) -> Sleep:
        db, write = self._leader.db, self._leader.write
        with db.read() as tx:
            waiting = {job.id: job for job in selection.waiting(tx)}
        self._guard.for_each(
            waiting,
            lambda job_id: selection.select_tasks(db, write, waiting[job_id]),
            on_failure=queue.fail_to_start,
        )
        return None if waiting else UNTIL_WOKEN
