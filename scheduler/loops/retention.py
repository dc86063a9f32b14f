"""Keeps the database and the archive from growing without bound."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from scheduler.archive import Archive
from scheduler.config import Config
from scheduler.loops.leadership import Leadership
from scheduler.store import retention
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction

BATCHES_PER_RUN = 50
PAUSE_SECONDS = 0.02  # lets other writers in between two batches


class RetentionLoop:
    def __init__(self, leader: Leadership, config: Config, archive: Archive | None) -> None:
        self._leader = leader
        self._config = config
        self._archive = archive

    def run_once(self) -> None:
        for step in self._steps():
            for _ in range(BATCHES_PER_RUN):
                with self._leader.write() as tx:
                    if not step(tx):
                        break
                time.sleep(PAUSE_SECONDS)
        self._expire_archives()  # last, since it may be unreachable

    def _expire_archives(self) -> None:
        """The files go first, so that none is ever left that no job knows of."""
        with self._leader.db.read() as tx:
            expired = retention.old_archives(tx, tx.now - self._config.keep_archives)
        for job in expired:
            if self._archive:
                self._archive.storage.clear(job.folder)
            with self._leader.write() as tx:
                retention.mark_archive_deleted(tx, job.number)

    def _steps(self) -> Iterator[Callable[[Transaction], int]]:
        config = self._config
        yield partial(retention.expire_release, keep=config.keep_releases)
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


def _older_than(
    expire: Callable[[Transaction, datetime], int], age: timedelta, tx: Transaction
) -> int:
    return expire(tx, tx.now - age)
