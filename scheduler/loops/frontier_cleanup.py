"""Frees the Redis keys of jobs that have ended."""

from crawlplatform.cluster.connection import Connection
from crawlplatform.cluster.frontier import Frontier
from scheduler.loops.leadership import Leadership
from scheduler.store.jobs import jobs


class FrontierCleanup:
    def __init__(self, leader: Leadership, redis: Connection) -> None:
        self._leader = leader
        self._redis = redis

    def run_once(self) -> None:
        with self._leader.db.read() as tx:
            ended = jobs.ended_with_redis_keys(tx)
        for job in ended:
            for generation in range(1, job.generation + 1):
                Frontier(self._redis, job.id, generation).free()
        self._leader.for_each([job.id for job in ended], jobs.mark_keys_freed)
