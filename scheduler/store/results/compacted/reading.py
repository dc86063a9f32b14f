"""Reads the items of a compacted job."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, and_, select
from sqlalchemy.orm import QueryableAttribute

from crawlplatform.errors import ConflictError
from scheduler.policy import volatile
from scheduler.store.columns import is_among
from scheduler.store.database import Transaction
from scheduler.store.results.compacted import chunks
from scheduler.store.results.compacted.chunks import ITEMS_PER_CHUNK, Entry
from scheduler.store.tables import ItemChunk, ItemSpan, ItemVersion, Job

T = TypeVar("T")

SPAN_HAS_VERSION = (ItemVersion.series == ItemSpan.series) & (
    ItemVersion.version == ItemSpan.version
)


def overlaps(span: Any, first_run: int, last_run: int) -> ColumnElement[bool]:
    """Whether a span has any of these runs. Adding 0 keeps every database to the index of keys."""
    return and_(span.first_run <= last_run, span.last_run + 0 >= first_run)


def keys(job: Job) -> Select[str]:
    """Select the key of each of a job's items."""
    span = ItemSpan.__table__.alias().c
    return select(span.item_key).where(span.series == job.item_series, _includes(span, job))


def keyed(job: Job) -> Select[str, str]:
    """Select the keys and lines of a job's items, without their volatile values."""
    span, version = ItemSpan.__table__.alias().c, ItemVersion.__table__.alias().c
    query = select(span.item_key, version.data).where(_includes(span, job))
    is_own = (span.series == job.item_series, version.series == job.item_series)
    return query.where(*is_own, version.version == span.version)


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    entries = _entries(tx, job, first, limit)
    lines = _by_version(tx, job, entries, ItemVersion.data)
    if not any(values for _, _, values in entries):
        return [(serial, lines[version]) for serial, version, _ in entries]
    blanks = _by_version(tx, job, entries, ItemVersion.blanks)
    return [
        (serial, volatile.join(lines[version], blanks[version], values))
        for serial, version, values in entries
    ]


def sizes(tx: Transaction, job: Job, first: int, limit: int) -> list[int]:
    """Return about how long each line of a page is."""
    entries = _entries(tx, job, first, limit)
    stored = _by_version(tx, job, entries, ItemVersion.size)
    return [stored[version] + sum(map(len, values)) for _, version, values in entries]


def serial_at(tx: Transaction, job: Job, offset: int) -> int | None:
    query = select(ItemChunk.last_serial, ItemChunk.size).where(ItemChunk.job_number == job.number)
    first = 0
    for last_serial, size in tx.execute(query.order_by(ItemChunk.last_serial)).all():
        if offset < size:
            return next((serial for serial, *_ in _entries(tx, job, first, size)[offset:]), None)
        first, offset = last_serial + 1, offset - size
    return None


def differing_keys(job: Job, like: Job) -> tuple[Select[str], Select[str]]:
    """For two jobs of one item series, select all of its keys, and those of ``job`` that differ."""
    every_key = select(ItemSpan.item_key).where(ItemSpan.series == job.item_series)
    own = keys(job)
    has_key = own.where(own.selected_columns[0] == ItemSpan.item_key).exists()
    differs = _includes(ItemSpan, job) != _includes(ItemSpan, like)
    return every_key, every_key.where(differs, has_key).distinct()


def with_volatile(tx: Transaction, job: Job, lines: Mapping[str, str]) -> dict[str, str]:
    """Put the volatile values back into lines that ``keyed`` has given."""
    query = select(ItemSpan.item_key, ItemVersion.data, ItemVersion.version, ItemVersion.blanks)
    query = query.join(ItemVersion, SPAN_HAS_VERSION).where(ItemVersion.blanks != "")
    query = query.where(ItemSpan.series == job.item_series, _includes(ItemSpan, job))
    rows = tx.execute(query.where(ItemSpan.item_key.in_(lines)))
    wanted = {version: (key, blanks) for key, data, version, blanks in rows if lines[key] == data}
    whole: dict[str, str] = {}
    for _, version, values in _entries_of_versions(tx, job, set(wanted)) if wanted else ():
        key, blanks = wanted[version]
        line = volatile.join(lines[key], blanks, values)
        whole[key] = min(line, whole.get(key, line))
    return {**lines, **whole}


def _includes(span: Any, job: Job) -> ColumnElement[bool]:
    return overlaps(span, job.run or 0, job.run or 0)


def _entries(tx: Transaction, job: Job, first: int, limit: int) -> list[Entry]:
    """Return entries from the serial ``first`` on. There are none once expiry has begun."""
    query = select(ItemChunk.versions, ItemChunk.rest).where(ItemChunk.job_number == job.number)
    query, found = query.order_by(ItemChunk.last_serial), list[Entry]()
    while job.run and len(found) < limit:
        count = (limit - len(found)) // ITEMS_PER_CHUNK + 1
        rows = tx.connection().execute(query.where(ItemChunk.last_serial >= first).limit(count))
        if not (entries := [each for row in rows.all() for each in chunks.decode(*row)]):
            break
        found += entries[bisect_left(entries, (first,)) :]
        first = entries[-1][0] + 1
    return found[:limit]


def _entries_of_versions(tx: Transaction, job: Job, wanted: set[int]) -> Iterator[Entry]:
    of_job = ItemChunk.job_number == job.number
    index = tx.execute(select(ItemChunk.last_serial, ItemChunk.versions).where(of_job)).all()
    for last_serial, numbers in index:
        if not wanted.isdisjoint(chunks.decode_versions(numbers)):
            query = select(ItemChunk.rest).where(of_job, ItemChunk.last_serial == last_serial)
            for rest in tx.scalars(query).all():
                yield from (each for each in chunks.decode(numbers, rest) if each[1] in wanted)


def _by_version(
    tx: Transaction, job: Job, entries: Sequence[Entry], column: QueryableAttribute[T]
) -> dict[int, T]:
    wanted = sorted({version for _, version, _ in entries})
    query = select(ItemVersion.version, column).where(
        ItemVersion.series == job.item_series, is_among(tx.dialect, ItemVersion.version, wanted)
    )
    if len(found := dict(tx.connection().execute(query).all())) < len(wanted):
        raise ConflictError(f"the items of job {job.id} expired while being read")
    return found
