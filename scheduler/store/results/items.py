"""A job's items, as the lines of JSON that its attempts sent."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

from sqlalchemy import ColumnElement, delete, func, insert, select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MAX_BATCH_BYTES, MB, WorkUnit
from scheduler.policy import fields
from scheduler.store.batches import BYTES_PER_BATCH, ROWS_PER_BATCH
from scheduler.store.database import Database, Transaction
from scheduler.store.results import item_profiles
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


def first_of_unit(tx: Transaction, job_number: int, unit: str) -> str | None:
    return tx.scalar(select(Item.data).filter_by(job_number=job_number, unit=unit, position=0))


def delete_oldest(tx: Transaction, job: Job, limit: int = ROWS_PER_BATCH) -> int:
    """Delete up to ``limit`` items, or fewer if they are large, and return how many.

    The job keeps the fill rates that it was judged by.
    """
    query = select(Item.serial, func.length(Item.data).label("size"))
    query = query.where(Item.job_number == job.number).order_by(Item.serial)
    before, size, count = job.items, 0, 4
    # Measuring an item reads it, so each step is sized by the items before it.
    while count > 0:
        step = query.limit(min(count, limit)).subquery()
        last, more = tx.execute(select(func.max(step.c.serial), func.sum(step.c.size))).one()
        if last is None:
            break
        _discard(tx, job, Item.serial <= last)
        deleted, size = before - job.items, size + int(more)
        count = min(8 * count, limit - deleted, (BYTES_PER_BATCH - size) * deleted // (size + 1))
    return before - job.items


def serial_at(tx: Transaction, job: Job, offset: int) -> int:
    """The serial of the item that has ``offset`` items before it."""
    query = select(Item.serial).where(Item.job_number == job.number).order_by(Item.serial)
    serial = tx.scalar(query.offset(offset).limit(1))
    return job.next_serial if serial is None else serial


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    """Serials and items from the serial ``first`` on, up to the last when ``job`` was loaded."""
    query = select(Item.serial, Item.data).where(
        Item.job_number == job.number, Item.serial >= first, Item.serial < job.next_serial
    )
    return [(serial, data) for serial, data in tx.execute(query.order_by(Item.serial).limit(limit))]


def bounded_page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    """Like ``page``, but ends early to stay near the size limit of a batch."""
    query = select(func.length(Item.data)).where(
        Item.job_number == job.number, Item.serial >= first
    )
    sizes = accumulate(tx.scalars(query.order_by(Item.serial).limit(limit)))
    return page(tx, job, first, max(1, sum(size <= MAX_BATCH_BYTES for size in sizes)))


def iter_batches(db: Database, job: Job, serial: int = 0) -> Iterator[list[str]]:
    """Yield about 256KB at a time, a transaction each, so a slow reader blocks nothing."""
    count = 10
    while serial < job.next_serial:
        with db.read() as tx:
            rows = page(tx, job, serial, count)
            require_unchanged(tx, job)
        if not rows:
            return
        yield (lines := [line for _, line in rows])
        serial = rows[-1][0] + 1
        count = max(1, min(4 * count, 2000, MB // 4 * len(lines) // (sum(map(len, lines)) + 1)))


def require_unchanged(tx: Transaction, job: Job) -> None:
    """Raise if items were replaced or deleted. That is how a streaming reply shows it is cut."""
    now = tx.execute(select(Job.generation, Job.items).where(Job.number == job.number)).first()
    if now is None or now[0] != job.generation or now[1] < job.items:
        raise ConflictError(f"the items of job {job.id} were replaced while being read")


def next_keys(
    tx: Transaction, job: Job, after: str, limit: int, *, like: Job | None
) -> dict[str, bool]:
    """Return a job's next keys in order, and whether the job ``like`` has the same item for each.

    Most items do not change, and comparing them here saves reading them.
    """
    query = select(Item.key, func.min(Item.data).label("data")).group_by(Item.key)
    query = query.where(Item.job_number == job.number, Item.key > after)
    own = query.order_by(Item.key).limit(limit).subquery()
    other = select(func.min(Item.data)).where(
        Item.job_number == (like.number if like else -1), Item.key == own.c.key
    )
    rows = tx.execute(select(own.c.key, own.c.data == other.scalar_subquery()).order_by(own.c.key))
    return {key: bool(is_same) for key, is_same in rows if key}


def missing_keys(tx: Transaction, job: Job, keys: Sequence[str]) -> list[str]:
    query = select(Item.key).where(Item.job_number == job.number, Item.key.in_(keys)).distinct()
    had = set(tx.scalars(query))
    require_unchanged(tx, job)
    return [key for key in keys if key not in had]


def by_key(tx: Transaction, job: Job, keys: Collection[str]) -> dict[str, str]:
    """Of several items with one key, the same one is chosen whatever their order of arrival."""
    query = select(Item.key, func.min(Item.data)).where(
        Item.job_number == job.number, Item.key.in_(keys)
    )
    return {key: line for key, line in tx.execute(query.group_by(Item.key)) if key}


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
