"""Lets any number of calls wait for changes in jobs, at the cost of one query per interval."""

import asyncio
from collections.abc import Callable, Collection

import anyio

from scheduler.store.database import Database
from scheduler.store.jobs.watching import JobActivity, read_activity

Condition = Callable[[JobActivity], bool]


class JobWatcher:
    """It polls the database, because a change may arrive through another replica."""

    def __init__(self, db: Database, interval_seconds: float) -> None:
        self._db, self._interval_seconds = db, interval_seconds
        self._waiters: dict[asyncio.Event, tuple[str, Condition]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._thread = anyio.CapacityLimiter(1)

    async def wait(self, job_id: str, condition: Condition) -> None:
        """Return when the condition holds, or when the job is gone or cannot be read.

        The caller then reads the job itself, and so gets any error.
        """
        woken = asyncio.Event()
        self._waiters[woken] = (job_id, condition)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            await woken.wait()
        finally:
            del self._waiters[woken]

    async def _poll(self) -> None:
        while waiters := dict(self._waiters):
            job_ids = {job_id for job_id, _ in waiters.values()}
            found = await anyio.to_thread.run_sync(self._read, job_ids, limiter=self._thread)
            for woken, (job_id, condition) in waiters.items():
                if job_id not in found or condition(found[job_id]):
                    woken.set()
            await asyncio.sleep(self._interval_seconds)

    def _read(self, job_ids: Collection[str]) -> dict[str, JobActivity]:
        try:
            with self._db.read() as tx:
                return read_activity(tx, job_ids)
        except Exception:  # each waiter's own read reports it
            return {}
