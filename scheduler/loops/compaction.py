"""Compacts the items of keyed jobs that have ended, those of earlier versions included."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.store import batches
from scheduler.store.cluster import replicas
from scheduler.store.jobs import compaction
from scheduler.store.results.compacted.writing import is_compactable

MAX_JOBS_AT_ONCE = 8
MAX_OLD_JOBS_AT_ONCE = 2
RUN_SECONDS = 10
LOOK_SECONDS = 1


@dataclass
class Work:
    job_id: str
    steps: Iterator[None]


class CompactionLoop:
    """Jobs take turns, a batch each, so that a huge one holds up only its own series."""

    def __init__(self, leader: Leadership) -> None:
        self._leader, self._guard = leader, RowGuard(leader)
        self._by_series: dict[str, Work] = {}

    def run_once(self) -> Sleep:
        deadline = time.monotonic() + RUN_SECONDS
        while time.monotonic() < deadline:
            if not self._take_jobs():
                return UNTIL_WOKEN
            look_at = time.monotonic() + LOOK_SECONDS
            while self._by_series and time.monotonic() < look_at:
                self._take_turns()
        return None

    def _take_jobs(self) -> bool:
        """Return whether there is work."""
        with self._leader.db.read() as tx:
            # A scheduler of 0.1.0 would find no items in a compacted job.
            if not replicas.all_have(tx, "0.2.0", replicas.GONE_AFTER):
                return False
            recent, old = compaction.waiting(tx, list(self._by_series), self._guard.skipped())
        if plain := [job.number for job in (*recent, *old) if not (job.run or is_compactable(job))]:
            with self._leader.write() as tx:
                compaction.mark_done(tx, plain)
        for jobs, limit in ((recent, MAX_JOBS_AT_ONCE), (old, MAX_OLD_JOBS_AT_ONCE)):
            for job in jobs:
                if job.number not in plain and len(self._by_series) < limit:
                    steps = compaction.steps(self._leader.db, self._leader.write, job.number)
                    self._by_series.setdefault(job.series, Work(job.id, steps))
        return bool(plain or self._by_series)

    def _take_turns(self) -> None:
        for series, work in list(self._by_series.items()):
            del self._by_series[series]  # work that raises is found again, and starts over
            with self._guard.isolating(work.job_id), suppress(StopIteration):
                next(work.steps)
                self._by_series[series] = work
            batches.pause()
