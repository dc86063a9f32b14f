"""Frees the Redis keys of jobs that have ended."""

from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import Frontier
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store.jobs import jobs


class FrontierCleanup:
    def __init__(self, leader: Leadership, redis: Connection) -> None:
        self._leader, self._redis, self._guard = leader, redis, RowGuard(leader)

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            generations = jobs.ended_with_redis_keys(tx, self._guard.skipped())
        self._guard.for_each(generations, lambda job_id: self._free(job_id, generations[job_id]))
        return None if generations else UNTIL_WOKEN

    def _free(self, job_id: str, last_generation: int) -> None:
        for generation in range(1, last_generation + 1):
            Frontier(self._redis, job_id, generation).free()
        with self._leader.write() as tx:
            jobs.mark_keys_freed(tx, job_id)
