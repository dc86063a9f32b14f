"""Compacts the items of a job that has ended.

The job's rows stay its items until one transaction marks it as compacted, and are deleted after
that. Nothing before that transaction changes what any reader sees: spans are opened only from this
job's run on, and closed only at the run before it. So a compaction that is interrupted simply
starts again under a new run number, and closes any span that the first try opened in vain.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from hashlib import blake2b
from itertools import islice

from sqlalchemy import insert, select, update

from crawlplatform.errors import UnavailableError
from scheduler.policy import documents, volatile
from scheduler.policy.volatile import SplitItem
from scheduler.store import batches
from scheduler.store.batches import BYTES_PER_BATCH, ROWS_PER_BATCH
from scheduler.store.columns import is_among
from scheduler.store.database import Database, Transaction, Write
from scheduler.store.results import item_rows
from scheduler.store.results.compacted import chunks
from scheduler.store.results.compacted.chunks import CHUNKS_PER_BATCH, ITEMS_PER_CHUNK
from scheduler.store.tables import STILL_OPEN, ItemChunk, ItemSeries, ItemSpan, ItemVersion, Job

SPANS_PER_READ = 20_000
# Measuring an item reads it, so batches grow only while items are small.
FIRST_BATCH = ITEMS_PER_CHUNK


class Mark(IntEnum):
    """What a compaction knows of a version. It keeps one byte for each."""

    CLOSED = 0
    OPEN = 1
    """The previous run has it, and this job has not been seen to."""
    SEEN = 2


def is_compactable(job: Job) -> bool:
    """A retry of some tasks is left as it is, because no other job shares its series."""
    is_understood = not documents.unsupported(job.spec)
    has_items = job.items > 0 and job.has_all_items
    return bool(job.spec.key) and has_items and is_understood and not job.tasks_of


def series_digest(job: Job) -> str:
    return _digest(json.dumps([job.series, job.spec.key_fields]))


class Compaction:
    def __init__(self, db: Database, write: Write, job_number: int) -> None:
        self._db, self._write, self._job_number = db, write, job_number
        self._marks = bytearray()

    def steps(self) -> Iterator[None]:
        """Do the work, and yield after each write or large read."""
        if not self._begin():
            return
        while self._delete_earlier_chunks():
            yield
        yield from self._mark_open_versions()
        yield from self._store_items()
        yield from self._close_spans()
        with self._fenced() as (tx, _):
            tx.execute(update(Job).where(Job.number == self._job_number).values(is_compacted=True))

    def _begin(self) -> bool:
        with self._write() as tx:
            job = tx.lock(Job, Job.number == self._job_number)
            if job is None or job.is_compacted or not is_compactable(job):
                return False
            digest = series_digest(job)
            series = tx.lock(ItemSeries, ItemSeries.digest == digest) or ItemSeries(digest=digest)
            tx.add(series)
            tx.flush()
            series.runs += 1
            job.item_series, job.run = series.number, series.runs
        self._job, self._series, self._run = job, series.number, series.runs
        self._marks = bytearray(series.versions)
        return True

    @contextmanager
    def _fenced(self) -> Iterator[tuple[Transaction, ItemSeries]]:
        with self._write() as tx:
            job = tx.scalar(select(Job.run).filter_by(number=self._job_number).with_for_update())
            series = tx.lock(ItemSeries, ItemSeries.number == self._series)
            if series is None or not series.runs == job == self._run:
                raise UnavailableError(f"another leader has taken over job {self._job.id}'s series")
            yield tx, series

    def _delete_earlier_chunks(self) -> int:
        of_job = ItemChunk.job_number == self._job_number
        with self._fenced() as (tx, _):
            return batches.delete_some(tx, ItemChunk.last_serial, of_job, limit=CHUNKS_PER_BATCH)

    def _mark_open_versions(self) -> Iterator[None]:
        query = select(ItemSpan.version).filter_by(series=self._series, last_run=STILL_OPEN)
        query, last = query.order_by(ItemSpan.version).limit(SPANS_PER_READ), -1
        while True:
            with self._db.read() as tx:
                versions = tx.connection().scalars(query.where(ItemSpan.version > last)).all()
            if not versions:
                return
            for last in versions:
                self._marks[last] = Mark.OPEN
            yield

    def _store_items(self) -> Iterator[None]:
        names = volatile.removable(self._job.spec.volatile, self._job.spec.key_fields)
        first, count, limit = 0, 0, FIRST_BATCH
        while True:
            with self._db.read() as tx:
                rows = item_rows.batch(tx, self._job, first, limit, BYTES_PER_BATCH // 2)
            if not rows:
                break
            serials, keys, lines = zip(*rows, strict=True)
            self._store(
                serials,
                [key or "" for key in keys],
                [volatile.split(each, names) for each in lines],
            )
            first, count = serials[-1] + 1, count + len(rows)
            limit = min(4 * len(rows), ROWS_PER_BATCH)
            yield
        if count != self._job.items:
            raise RuntimeError(f"job {self._job.id} has {count} items, not {self._job.items}")

    def _store(self, serials: Sequence[int], keys: list[str], items: list[SplitItem]) -> None:
        digests = [
            _digest(f"{self._series}\n{key}\n{each.blanks}\n{each.stable}")
            for key, each in zip(keys, items, strict=True)
        ]
        with self._fenced() as (tx, series):
            numbers = self._store_versions(tx, series, dict(zip(digests, items, strict=True)))
            versions = [numbers[digest] for digest in digests]
            self._open_spans(tx, dict(zip(versions, keys, strict=True)))
            entries = list(zip(serials, versions, (each.values for each in items), strict=True))
            starts = range(0, len(entries), ITEMS_PER_CHUNK)
            rows = [
                chunks.encode(self._job_number, entries[at : at + ITEMS_PER_CHUNK]) for at in starts
            ]
            tx.connection().execute(insert(ItemChunk), rows)

    def _store_versions(
        self, tx: Transaction, series: ItemSeries, items: dict[str, SplitItem]
    ) -> dict[str, int]:
        """Store the items that are new to the series. Return every item's version, by digest."""
        query = select(ItemVersion.digest, ItemVersion.version)
        known = dict(
            tx.connection()
            .execute(query.where(is_among(tx.dialect, ItemVersion.digest, items)))
            .all()
        )
        fresh = [digest for digest in items if digest not in known]
        rows = []
        for version, digest in enumerate(fresh, series.versions):
            known[digest], (data, blanks, _) = version, items[digest]
            content = {"size": len(data), "blanks": blanks, "data": data}
            rows.append({"version": version, "digest": digest, **content})
        if rows:
            tx.connection().execute(insert(ItemVersion).values(series=self._series), rows)
            series.versions += len(rows)
            self._marks += bytes(len(rows))
        return known

    def _open_spans(self, tx: Transaction, keys: dict[int, str]) -> None:
        closed = [version for version in keys if self._marks[version] == Mark.CLOSED]
        if rows := [{"item_key": keys[version], "version": version} for version in closed]:
            span = {"series": self._series, "first_run": self._run, "last_run": STILL_OPEN}
            tx.connection().execute(insert(ItemSpan).values(span), rows)
        for version in keys:
            self._marks[version] = Mark.SEEN

    def _close_spans(self) -> Iterator[None]:
        statement = update(ItemSpan).filter_by(series=self._series, last_run=STILL_OPEN)
        statement, unseen = statement.values(last_run=self._run - 1), self._unseen_versions()
        while versions := list(islice(unseen, ROWS_PER_BATCH)):
            with self._fenced() as (tx, _):
                tx.connection().execute(statement.where(ItemSpan.version.in_(versions)))
            yield

    def _unseen_versions(self) -> Iterator[int]:
        version = -1
        while (version := self._marks.find(Mark.OPEN, version + 1)) >= 0:
            yield version


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()
