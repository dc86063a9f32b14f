"""A job's items, as the lines of JSON that its attempts sent."""

from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, delete, insert, select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Unit
from scheduler.store.database import Transaction
from scheduler.store.tables import Item, Job

WHOLE_RUN = ""  # the unit of a spider that works from its own start()


def append(tx: Transaction, job: Job, first: int, lines: Sequence[str]) -> None:
    """Store the whole run's items from position ``first`` on, passing over those already there."""
    if first > job.items:
        raise ConflictError(f"items from {first} on arrived, but only {job.items} are stored")
    fresh = list(enumerate(lines, first))[job.items - first :]
    _insert(tx, job, ((WHOLE_RUN, position, line) for position, line in fresh))


def replace(tx: Transaction, job: Job, units: Sequence[Unit]) -> None:
    """A part replaces only its own positions, since the worker that sent it may die before the
    next, while another has already stored the whole."""
    whole = [unit.id for unit in units if unit.first == 0 and unit.last]
    _delete(tx, job, Item.unit.in_(whole))
    for part in (unit for unit in units if unit.first or not unit.last):
        end = [] if part.last else [Item.position < part.first + len(part.items)]
        _delete(tx, job, Item.unit == part.id, Item.position >= part.first, *end)
    rows = ((unit.id, *row) for unit in units for row in enumerate(unit.items, unit.first))
    _insert(tx, job, rows)


def forget_unit(tx: Transaction, job: Job, unit: str) -> None:
    _delete(tx, job, Item.unit == unit)


def first_of_unit(tx: Transaction, job_number: int, unit: str) -> str | None:
    return tx.scalar(select(Item.data).filter_by(job_number=job_number, unit=unit, position=0))


def clear(tx: Transaction, job: Job) -> None:
    if job.items:
        _delete(tx, job)


def delete_oldest(tx: Transaction, job: Job, most: int) -> None:
    kept = serial_at(tx, job, most)
    _delete(tx, job, Item.serial < kept)


def serial_at(tx: Transaction, job: Job, offset: int) -> int:
    """Where the item is that has so many before it."""
    query = select(Item.serial).where(Item.job_number == job.number).order_by(Item.serial)
    serial = tx.scalar(query.offset(offset).limit(1))
    return job.next_serial if serial is None else serial


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    """Serials and items from the serial ``first`` on, among those that ``job`` knew of."""
    query = select(Item.serial, Item.data).where(
        Item.job_number == job.number, Item.serial >= first, Item.serial < job.next_serial
    )
    return [(serial, data) for serial, data in tx.execute(query.order_by(Item.serial).limit(limit))]


def _insert(tx: Transaction, job: Job, items: Iterable[tuple[str, int, str]]) -> None:
    rows = [
        {"job_number": job.number, "unit": unit, "position": at, "serial": serial, "data": line}
        for serial, (unit, at, line) in enumerate(items, job.next_serial)
    ]
    if rows:
        tx.connection().execute(insert(Item), rows)
        job.items += len(rows)
        job.next_serial += len(rows)


def _delete(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> None:
    statement = delete(Item).where(Item.job_number == job.number, *conditions)
    job.items -= tx.connection().execute(statement).rowcount
