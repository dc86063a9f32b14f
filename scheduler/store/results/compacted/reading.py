"""Reads the items of a compacted job."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from sqlalchemy import ColumnElement, Select, case, func, select

from crawlplatform.errors import ConflictError
from scheduler.policy import volatile
from scheduler.store.database import Transaction
from scheduler.store.results.compacted import chunks
from scheduler.store.results.compacted.chunks import ITEMS_PER_CHUNK, Entry
from scheduler.store.tables import ItemChunk, ItemSpan, ItemVersion, Job

SPANS_PER_READ = 50_000
SPAN_HAS_VERSION = (ItemVersion.series == ItemSpan.series) & (
    ItemVersion.version == ItemSpan.version
)


def overlaps(first_run: int, last_run: int) -> ColumnElement[bool]:
    """Whether a span has any of these runs. Adding 0 keeps every database to the index of keys."""
    return (ItemSpan.first_run <= last_run) & (ItemSpan.last_run + 0 >= first_run)


def holds_in(job: Job) -> ColumnElement[bool]:
    return overlaps(job.run or 0, job.run or 0)


def keyed(job: Job) -> Select[str, str]:
    """Select the keys and lines of a job's items, without their volatile values."""
    query = select(ItemSpan.item_key, ItemVersion.data).join(ItemVersion, SPAN_HAS_VERSION)
    return query.where(ItemSpan.series == job.item_series, holds_in(job))


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    entries = list(islice(_entries(tx, job, first, limit), limit))
    query = select(ItemVersion.version, ItemVersion.data, ItemVersion.blanks)
    rows = tx.connection().execute(query.where(*_versions_of(job, entries)))
    stored = {version: (data, blanks) for version, data, blanks in rows}
    _require_all(job, entries, stored)
    return [
        (serial, volatile.join(*stored[version], values) if values else stored[version][0])
        for serial, version, values in entries
    ]


def sizes(tx: Transaction, job: Job, first: int, limit: int) -> list[int]:
    """Return about how long each line of a page is."""
    entries = list(islice(_entries(tx, job, first, limit), limit))
    query = select(ItemVersion.version, ItemVersion.size)
    stored = dict(tx.execute(query.where(*_versions_of(job, entries))).all())
    _require_all(job, entries, stored)
    return [stored[each.version] + sum(map(len, each.values)) for each in entries]


def serial_at(tx: Transaction, job: Job, offset: int) -> int | None:
    query = select(ItemChunk.last_serial, ItemChunk.size).where(ItemChunk.job_number == job.number)
    first = 0
    for last_serial, size in tx.execute(query.order_by(ItemChunk.last_serial)).all():
        if offset < size:
            entries = islice(_entries(tx, job, first, size), offset, None)
            return next((each.serial for each in entries), None)
        first, offset = last_serial + 1, offset - size
    return None


def differing_keys(
    tx: Transaction, job: Job, like: Job, after: str, limit: int
) -> tuple[list[str], str | None]:
    """Like ``items.differing_keys``, for two jobs that share their versions."""
    key = ItemSpan.item_key
    rest = select(key).where(ItemSpan.series == job.item_series, key > after).order_by(key)
    if (last := tx.scalar(rest.offset(SPANS_PER_READ).limit(1))) is None:
        last = tx.scalar(rest.order_by(None).order_by(key.desc()).limit(1))
    if last is None:
        return [], None
    in_job, in_like = (case((holds_in(each), 1), else_=0) for each in (job, like))
    query = rest.where(key <= last).group_by(key)
    query = query.having(func.max(in_job) == 1, func.max(func.abs(in_job - in_like)) == 1)
    keys = list(tx.scalars(query.limit(limit)))
    return keys, keys[-1] if len(keys) == limit else last


def with_volatile(tx: Transaction, job: Job, lines: Mapping[str, str]) -> dict[str, str]:
    """Put the volatile values back into lines that ``keyed`` has given."""
    query = keyed(job).add_columns(ItemVersion.version, ItemVersion.blanks)
    rows = tx.execute(query.where(ItemSpan.item_key.in_(lines), ItemVersion.blanks != ""))
    wanted = {version: (key, blanks) for key, data, version, blanks in rows if lines[key] == data}
    whole: dict[str, str] = {}
    for entry in _entries_of_versions(tx, job, wanted.keys()) if wanted else ():
        key, blanks = wanted[entry.version]
        line = volatile.join(lines[key], blanks, entry.values)
        whole[key] = min(line, whole.get(key, line))
    return {**lines, **whole}


def _entries(tx: Transaction, job: Job, first: int, expected: int) -> Iterator[Entry]:
    """Yield entries from the serial ``first`` on. There are none once expiry has begun."""
    query = select(ItemChunk.versions, ItemChunk.rest).where(ItemChunk.job_number == job.number)
    query = query.order_by(ItemChunk.last_serial).limit(min(expected // ITEMS_PER_CHUNK + 1, 5))
    while job.run and (rows := tx.execute(query.where(ItemChunk.last_serial >= first)).all()):
        for row in rows:
            entries = chunks.decode(*row)
            yield from (each for each in entries if each.serial >= first)
            first = entries[-1].serial + 1


def _entries_of_versions(tx: Transaction, job: Job, versions: Collection[int]) -> Iterator[Entry]:
    of_job, wanted = ItemChunk.job_number == job.number, set(versions)
    index = tx.execute(select(ItemChunk.last_serial, ItemChunk.versions).where(of_job)).all()
    for last_serial, numbers in index:
        if not wanted.isdisjoint(chunks.decode_versions(numbers)):
            query = select(ItemChunk.rest).where(of_job, ItemChunk.last_serial == last_serial)
            for rest in tx.scalars(query).all():
                yield from (each for each in chunks.decode(numbers, rest) if each.version in wanted)


def _versions_of(job: Job, entries: Sequence[Entry]) -> list[ColumnElement[bool]]:
    versions = sorted({each.version for each in entries})
    return [ItemVersion.series == job.item_series, ItemVersion.version.in_(versions)]


def _require_all(job: Job, entries: Sequence[Entry], stored: Collection[int]) -> None:
    if any(each.version not in stored for each in entries):
        raise ConflictError(f"the items of job {job.id} expired while being read")
