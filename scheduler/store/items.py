"""A job's items, as the lines of JSON that its attempt sent."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select

from crawlplatform.errors import ConflictError
from scheduler.store.database import Transaction
from scheduler.store.tables import Item, Job

WHOLE_RUN = ""  # the unit of a spider that works from its own start()


def append(tx: Transaction, job: Job, first: int, lines: Sequence[str]) -> None:
    """Store the items from position ``first`` on, passing over those that are already there."""
    if first > job.items:
        raise ConflictError(f"items from {first} on arrived, but only {job.items} are stored")
    rows = [
        {"job_number": job.number, "unit": WHOLE_RUN, "position": position, "data": line}
        for position, line in enumerate(lines, first)
        if position >= job.items
    ]
    if rows:
        tx.connection().execute(insert(Item), rows)
        job.items += len(rows)


def clear(tx: Transaction, job: Job) -> None:
    if job.items:
        tx.execute(delete(Item).where(Item.job_number == job.number))
        job.items = 0


def page(tx: Transaction, job: Job, first: int, limit: int) -> Sequence[str]:
    query = select(Item.data).where(
        Item.job_number == job.number, Item.unit == WHOLE_RUN, Item.position >= first
    )
    return tx.scalars(query.order_by(Item.position).limit(limit)).all()
