"""Stores and deletes a job's items, and keeps its counts of them right."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, delete, insert, select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import WorkUnit
from scheduler.policy import fields
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.results import item_profiles, item_rows
from scheduler.store.results.compacted import cleanup
from scheduler.store.tables import Item, Job

WHOLE_RUN = ""  # the unit of all items of a job that has no frontier or tasks


def append(tx: Transaction, job: Job, first: int, lines: Sequence[str]) -> None:
    """Store a plain job's items from position ``first`` on, skipping those already stored."""
    if first > job.items:
        raise ConflictError(f"items from {first} on arrived, but only {job.items} are stored")
    fresh = list(enumerate(lines, first))[job.items - first :]
    _insert(tx, job, ((WHOLE_RUN, position, line) for position, line in fresh))


def replace(tx: Transaction, job: Job, units: Sequence[WorkUnit]) -> None:
    """Store the items of units, in place of their earlier items.

    One part of a unit replaces only its own positions. The worker that sent it may die before the
    next part, when another worker has already stored the whole unit.
    """
    whole = [unit.id for unit in units if unit.first == 0 and unit.last]
    _delete(tx, job, Item.unit.in_(whole))
    for part in (unit for unit in units if unit.first or not unit.last):
        end = [] if part.last else [Item.position < part.first + len(part.items)]
        _delete(tx, job, Item.unit == part.id, Item.position >= part.first, *end)
    rows = ((unit.id, *row) for unit in units for row in enumerate(unit.items, unit.first))
    _insert(tx, job, rows)


def delete_units(tx: Transaction, job: Job, units: Collection[str]) -> None:
    if units:
        _delete(tx, job, Item.unit.in_(units))


def trim_units(tx: Transaction, job: Job, units: Collection[str]) -> set[str]:
    """Delete a batch of the units' items, if they have too many for ``delete_units``.

    Return the units that have lost items.
    """
    query = select(Item.unit, Item.position).where(
        Item.job_number == job.number, Item.unit.in_(units)
    )
    query = query.order_by(Item.unit, Item.position)
    beyond = tx.execute(query.offset(ROWS_PER_BATCH).limit(1)).first() if units else None
    if beyond is None:
        return set()
    trimmed = set(tx.scalars(select(query.limit(ROWS_PER_BATCH).subquery().c.unit).distinct()))
    delete_units(tx, job, trimmed - {beyond.unit})
    _delete(tx, job, Item.unit == beyond.unit, Item.position < beyond.position)
    return trimmed


def delete_oldest(tx: Transaction, job: Job, limit: int = ROWS_PER_BATCH) -> int:
    """Delete a batch of a job's items, and return how many rows that was.

    The job keeps the fill rates that it was judged by.
    """
    if job.is_compacted:
        return cleanup.delete_chunks(tx, job)
    job.items -= (deleted := item_rows.delete_oldest(tx, job, limit))
    return deleted


def _insert(tx: Transaction, job: Job, items: Iterable[tuple[str, int, str]]) -> None:
    rows, parsed, names = [], [], job.spec.key_fields
    for serial, (unit, position, line) in enumerate(items, job.next_serial):
        parsed.append(item := fields.parse(line))
        place = {"job_number": job.number, "unit": unit, "position": position, "serial": serial}
        rows.append(place | {"key": fields.key_of(item, names), "data": line})
    if rows:
        tx.connection().execute(insert(Item), rows)
        job.items += len(rows)
        job.next_serial += len(rows)
        item_profiles.count(job, parsed)


def _delete(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> None:
    query = select(Item.data).where(Item.job_number == job.number, *conditions)
    if lines := tx.scalars(query).all():
        item_profiles.count(job, list(map(fields.parse, lines)), sign=-1)
        _discard(tx, job, *conditions)


def _discard(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> None:
    statement = delete(Item).where(Item.job_number == job.number, *conditions)
    job.items -= tx.connection().execute(statement).rowcount
