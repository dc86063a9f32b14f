"""Deletes compacted items that have expired, a batch at a time."""

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import QueryableAttribute

from scheduler.store import batches
from scheduler.store.batches import BYTES_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.results.compacted.chunks import CHUNKS_PER_BATCH
from scheduler.store.results.compacted.reading import SPAN_HAS_VERSION
from scheduler.store.tables import STILL_OPEN, ItemChunk, ItemSeries, ItemSpan, ItemVersion, Job

SPANS_PER_BATCH = 1000


def delete_chunks(tx: Transaction, job: Job) -> int:
    """Delete some of a locked job's chunks, and return how many. Its items are gone at once."""
    of_job = ItemChunk.job_number == job.number
    batch = batches.first_rows(tx, ItemChunk.last_serial, of_job, limit=CHUNKS_PER_BATCH)
    job.run = None
    job.items -= int(tx.scalar(select(func.sum(ItemChunk.size)).where(*batch)) or 0)
    return tx.connection().execute(delete(ItemChunk).where(*batch)).rowcount


def delete_unused_versions(tx: Transaction) -> int:
    """Delete spans that ended before their series' oldest run, and the versions left with none."""
    has_unused = exists().where(ItemSpan.series == ItemSeries.number, _is_unused(ItemSeries.number))
    is_empty = ~exists().where(Job.item_series == ItemSeries.number, Job.run.is_not(None))
    number = tx.scalar(select(ItemSeries.number).where(has_unused | is_empty).limit(1))
    # A compaction may have begun before this has the lock, so the spans are chosen after that.
    if number is None or not (series := tx.lock(ItemSeries, ItemSeries.number == number)):
        return 0
    if not _delete_spans(tx, number) and tx.find(ItemSeries, ItemSeries.number == number, is_empty):
        tx.delete(series)
    return 1


def _is_unused(series: QueryableAttribute[int] | int) -> ColumnElement[bool]:
    oldest = select(func.min(Job.run)).where(Job.item_series == series).correlate(ItemSeries)
    return ItemSpan.last_run < func.coalesce(oldest.scalar_subquery(), STILL_OPEN + 1)


def _delete_spans(tx: Transaction, series: int) -> int:
    unused = (ItemSpan.series == series, _is_unused(series))
    query = select(ItemSpan.item_key, ItemSpan.version, ItemSpan.last_run, ItemVersion.size)
    query = query.join(ItemVersion, SPAN_HAS_VERSION).where(*unused)
    rows = tx.execute(
        query.order_by(ItemSpan.last_run, ItemSpan.version).limit(SPANS_PER_BATCH)
    ).all()
    if not (rows := rows[: batches.count_within([row.size for row in rows], BYTES_PER_BATCH)]):
        return 0
    keys, versions = {row.item_key for row in rows}, {row.version for row in rows}
    # Adding 0 makes the database look up each key once, and not once for each version.
    chosen = (
        ItemSpan.series == series,
        ItemSpan.item_key.in_(keys),
        (ItemSpan.version + 0).in_(versions),
    )
    tx.connection().execute(
        delete(ItemSpan).where(*chosen, ItemSpan.last_run + 0 <= rows[-1].last_run)
    )
    versions -= set(tx.scalars(select(ItemSpan.version).where(*chosen).distinct()))
    tx.connection().execute(
        delete(ItemVersion).filter_by(series=series).where(ItemVersion.version.in_(versions))
    )
    return len(rows)
