"""Keeps the database and the archive from growing without bound."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from crawlplatform.errors import UnavailableError
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.store import batches, retention
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.releases import releases
from scheduler.store.results.compacted import cleanup
from scheduler.store.schedules import staging
from scheduler.store.tasks import tasks

BATCHES_PER_RUN = 50


class RetentionLoop:
    def __init__(self, leader: Leadership, config: Config, archive: Archive | None) -> None:
        self._leader, self._config, self._archive = leader, config, archive
        self._guard = RowGuard(leader)

    def run_once(self) -> None:
        for number, step in enumerate(self._steps(), 1):
            with self._guard.isolating(f"retention step {number}"):
                self._repeat(step)
        with self._leader.db.read() as tx:
            unfinished = {job.id: job for job in tasks.ended_jobs_with_queued(tx)}
        self._guard.for_each(
            unfinished,
            lambda job_id: self._repeat(partial(tasks.cancel_some_queued, job=unfinished[job_id])),
        )
        # The archive comes last, because it may be unreachable.
        with self._write() as tx:  # nothing fences the deletion of files, so the choice is fenced
            expired = retention.old_archives(tx, tx.now - self._config.keep_archives)
        folders = {job.folder: job.number for job in expired}
        self._guard.for_each(folders, lambda folder: self._delete_archive(folder, folders[folder]))

    @contextmanager
    def _write(self) -> Iterator[Transaction]:
        """The clock may jump in the middle of a run, and make everything look old."""
        with self._leader.write() as tx:
            if not self._leader.may_expire_data():
                raise UnavailableError("the database's clock has jumped, and may be wrong")
            yield tx

    def _repeat(self, step: Callable[[Transaction], int]) -> None:
        for _ in range(BATCHES_PER_RUN):
            with self._write() as tx:
                if not step(tx):
                    return
            batches.pause()

    def _delete_archive(self, folder: str, job_number: int) -> None:
        """The files are deleted first, so that no file is ever left without a job that owns it."""
        try:
            if self._archive:
                self._archive.storage.clear(folder)
        except UnavailableError:
            # It may be only this folder that cannot be deleted, so the next run starts after it.
            self._guard.skip(folder)
            raise
        self._repeat(partial(retention.mark_archive_deleted, job_number=job_number))

    def _steps(self) -> Iterator[Callable[[Transaction], int]]:
        config = self._config
        yield partial(retention.expire_release, keep=config.keep_releases)
        yield from (releases.delete_unused_parts, staging.clean_up_abandoned)
        yield from (retention.expire_list, retention.close_idle_alerts, replicas.delete_dead)
        for expire, age in (
            (retention.expire_logs, config.keep_logs),
            (retention.expire_items, config.keep_items),
            (retention.expire_jobs, config.keep_jobs),
            (retention.expire_alerts, config.keep_jobs),
            (retention.expire_ticks, config.keep_coverage),
        ):
            if age is not None:
                yield partial(_older_than, expire, age)
        yield cleanup.delete_unused_versions


def _older_than(
    expire: Callable[[Transaction, datetime], int], age: timedelta, tx: Transaction
) -> int:
    return expire(tx, tx.now - age)
