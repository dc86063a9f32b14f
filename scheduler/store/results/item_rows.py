"""The items of a job that has a row for each, as every job has until it is compacted."""

from collections.abc import Sequence

from sqlalchemy import Select, delete, func, select

from scheduler.store import batches
from scheduler.store.batches import BYTES_PER_BATCH, ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.tables import Item, Job


def keys(job: Job) -> Select[str | None]:
    """Select the key of each of a job's items."""
    item = Item.__table__.alias().c
    return select(item.key).where(item.job_number == job.number)


def keyed(job: Job) -> Select[str | None, str]:
    """Select the keys and lines of a job's items."""
    item = Item.__table__.alias().c
    return select(item.key, item.data).where(item.job_number == job.number)


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    query = _from(job, first, limit).add_columns(Item.serial, Item.data)
    return list(tx.connection().execute(query).all())


def sizes(tx: Transaction, job: Job, first: int, limit: int) -> list[int]:
    return list(
        tx.connection().scalars(_from(job, first, limit).add_columns(func.length(Item.data))).all()
    )


def batch(
    tx: Transaction, job: Job, first: int, limit: int, max_size: int
) -> Sequence[tuple[int, str | None, str]]:
    """Return serials, keys and lines: at least one, and otherwise no more than ``max_size``."""
    count = batches.count_within(sizes(tx, job, first, limit), max_size)
    query = _from(job, first, count).add_columns(Item.serial, Item.key, Item.data)
    return tx.connection().execute(query).all()


def serial_at(tx: Transaction, job: Job, offset: int) -> int | None:
    return tx.scalar(_from(job, 0, 1).add_columns(Item.serial).offset(offset))


def delete_oldest(tx: Transaction, job: Job, limit: int = ROWS_PER_BATCH) -> int:
    """Delete up to ``limit`` rows, or fewer if they are large, and return how many."""
    of_job = Item.job_number == job.number
    query = select(Item.serial, func.length(Item.data).label("size")).where(of_job)
    deleted, size, count = 0, 0, 4
    # Measuring an item reads it, so each step is sized by the items before it.
    while count > 0:
        step = query.order_by(Item.serial).limit(min(count, limit)).subquery()
        last, more = tx.execute(select(func.max(step.c.serial), func.sum(step.c.size))).one()
        if last is None:
            break
        deleted += tx.connection().execute(delete(Item).where(of_job, Item.serial <= last)).rowcount
        size += int(more)
        count = min(8 * count, limit - deleted, (BYTES_PER_BATCH - size) * deleted // (size + 1))
    return deleted


def _from(job: Job, first: int, limit: int) -> Select[()]:
    serials = (Item.serial >= first, Item.serial < job.next_serial)
    return (
        select().where(Item.job_number == job.number, *serials).order_by(Item.serial).limit(limit)
    )
