"""Keeps the database and the archive from growing without bound."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from crawlplatform.archive.filenames import SUFFIX
from crawlplatform.errors import UnavailableError
from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.store import batches, retention
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import archives
from scheduler.store.releases import releases
from scheduler.store.repairs import repairs
from scheduler.store.results.compacted import cleanup
from scheduler.store.schedules import staging
from scheduler.store.tables import Job
from scheduler.store.tasks import task_states, tasks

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
        self._expire_archives()  # last, because the archive may be unreachable

    def _expire_archives(self) -> None:
        keep = self._config.keep_archives
        with self._write() as tx:  # nothing fences the deletion of files, so the choice is fenced
            expired = {job.folder: job for job in archives.expired(tx, tx.now - keep)}
        self._guard.for_each(expired, lambda folder: self._delete_archive(expired[folder]))
        with self._write() as tx:
            unneeded = archives.unneeded_folders(tx, keep)
        self._guard.for_each(unneeded, self._delete_kept_folder)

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

    def _delete_archive(self, job: Job) -> None:
        """The files are deleted first, so that no file is ever left without a row that owns it."""
        with self._write() as tx:
            if is_needed := archives.is_referred_to(tx, job.series, job.created_at, job.id):
                archives.keep_folder(tx, job, self._config.keep_archives)
        self._delete_files(job.folder, keep_pages=is_needed)
        self._repeat(partial(archives.mark_deleted, job_number=job.number))

    def _delete_kept_folder(self, folder: str) -> None:
        self._delete_files(folder, keep_pages=False)
        with self._write() as tx:
            archives.forget_folder(tx, folder)

    def _delete_files(self, folder: str, *, keep_pages: bool) -> None:
        if self._archive is None:
            return
        storage = self._archive.storage
        try:
            if keep_pages:
                others = (name for name in storage.sizes(folder) if not name.endswith(SUFFIX))
                storage.delete([f"{folder}/{name}" for name in others])
            else:
                storage.clear(folder)
        except UnavailableError:
            # It may be only this folder that cannot be deleted, so the next run starts after it.
            self._guard.skip(folder)
            raise

    def _steps(self) -> Iterator[Callable[[Transaction], int]]:
        config = self._config
        yield partial(retention.expire_release, keep=config.keep_releases)
        yield from (releases.delete_unused_parts, staging.clean_up_abandoned)
        yield from (retention.expire_list, retention.close_idle_alerts, replicas.delete_dead)
        for expire, age in (
            (retention.expire_logs, config.keep_logs),
            (retention.expire_items, config.keep_items),
            (task_states.expire_states, config.keep_items),
            (retention.expire_jobs, config.keep_jobs),
            (retention.expire_alerts, config.keep_jobs),
            (repairs.expire, config.keep_jobs),
            (retention.expire_ticks, config.keep_coverage),
        ):
            if age is not None:
                yield partial(_older_than, expire, age)
        yield from (cleanup.delete_unused_versions, task_states.expire_visits)


def _older_than(
    expire: Callable[[Transaction, datetime], int], age: timedelta, tx: Transaction
) -> int:
    return expire(tx, tx.now - age)
