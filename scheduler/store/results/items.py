"""Reads a job's items, as the lines of JSON that its attempts sent.

They are written as rows. Those of a keyed job are compacted once it has ended, and every reader
here gives the same result before and after that.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from sqlalchemy import ColumnElement, Select, case, func, select
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.orm.attributes import set_committed_value

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MAX_BATCH_BYTES, MB
from scheduler.policy import volatile
from scheduler.store import batches
from scheduler.store.database import Database, Transaction
from scheduler.store.results import item_rows
from scheduler.store.results.compacted import reading
from scheduler.store.tables import Item, Job

KEYS_PER_SCAN = 20_000
ITEMS_PER_UNIT_READ = 50

T = TypeVar("T")


class ItemReader(Protocol):
    """A module that reads items in one of their two stored forms."""

    def keys(self, job: Job) -> Select[Any]: ...
    def keyed(self, job: Job) -> Select[Any, str]: ...
    def page(self, tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]: ...
    def sizes(self, tx: Transaction, job: Job, first: int, limit: int) -> list[int]: ...
    def serial_at(self, tx: Transaction, job: Job, offset: int) -> int | None: ...


def first_of_unit(tx: Transaction, job_number: int, unit: str) -> str | None:
    return tx.scalar(select(Item.data).filter_by(job_number=job_number, unit=unit, position=0))


def serial_at(tx: Transaction, job: Job, offset: int) -> int:
    """The serial of the item that has ``offset`` items before it."""
    serial = _read(tx, lambda: _form(job).serial_at(tx, job, offset), job)
    return job.next_serial if serial is None else serial


def page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    """Serials and items from the serial ``first`` on, up to the last when ``job`` was loaded."""
    return _read(tx, lambda: _form(job).page(tx, job, first, limit), job)


def bounded_page(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[int, str]]:
    """Like ``page``, but ends early to stay near the size limit of a batch."""
    sizes = _read(tx, lambda: _form(job).sizes(tx, job, first, limit), job)
    return page(tx, job, first, batches.count_within(sizes, MAX_BATCH_BYTES))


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


def iter_unit(db: Database, job: Job, unit: str) -> Iterator[list[str]]:
    """Yield the items of one task of a job that has no key, and so is never compacted."""
    query = select(Item.data).filter_by(job_number=job.number, unit=unit).order_by(Item.position)
    for first in itertools.count(0, ITEMS_PER_UNIT_READ):
        with db.read() as tx:
            lines = list(tx.scalars(query.where(Item.position >= first).limit(ITEMS_PER_UNIT_READ)))
            require_unchanged(tx, job)
        yield lines
        if len(lines) < ITEMS_PER_UNIT_READ:
            return


def has_key(job: Job, key: QueryableAttribute[str]) -> ColumnElement[bool]:
    """This is false for every key if the job has been compacted since it was loaded."""
    keys = _form(job).keys(job)
    return keys.where(keys.selected_columns[0] == key).exists()


def require_unchanged(tx: Transaction, job: Job) -> None:
    """Raise if items were replaced or deleted. That is how a streaming reply shows it is cut."""
    now = tx.execute(select(Job.generation, Job.items).where(Job.number == job.number)).first()
    if now is None or now[0] != job.generation or now[1] < job.items:
        raise ConflictError(f"the items of job {job.id} were replaced while being read")


def differing_keys(
    tx: Transaction, job: Job, after: str, limit: int, *, like: Job | None, only_absent: bool
) -> tuple[list[str], str | None]:
    """Go through some of a job's next keys, and return those whose item may not be as in ``like``.

    The second value is the last key that was read, or None at the end. Most items do not change,
    and comparing them in the database saves reading them. With ``only_absent``, a key that ``like``
    has may be left out whatever its item is.
    """

    def compare() -> tuple[list[str], str | None]:
        every_key, differing = _comparison(job, like, only_absent)
        key = every_key.selected_columns[0]
        rest = every_key.where(key > after).limit(1)
        last = tx.scalar(rest.order_by(key).offset(KEYS_PER_SCAN))
        if (last := last or tx.scalar(rest.order_by(key.desc()))) is None:
            return [], None
        key = differing.selected_columns[0]
        keys = list(
            tx.scalars(differing.where(key > after, key <= last).order_by(key).limit(limit))
        )
        return keys, keys[-1] if len(keys) == limit else last

    return _read(tx, compare, *filter(None, (job, like)))


def missing_keys(tx: Transaction, job: Job, keys: Sequence[str]) -> list[str]:
    def find() -> set[str]:
        query = _form(job).keys(job)
        return set(tx.scalars(query.where(query.selected_columns[0].in_(keys)).distinct()))

    had = _read(tx, find, job)
    require_unchanged(tx, job)
    return [key for key in keys if key not in had]


def by_key(
    tx: Transaction, job: Job, keys: Collection[str], *, ignoring: Collection[str] | None = None
) -> dict[str, str]:
    """Of several items with one key, the same one is chosen whatever their order of arrival.

    With ``ignoring``, those fields and the ones that are always volatile may be given as null.
    """

    def order(line: str) -> tuple[str, str]:
        """Volatile values count last, since a compacted job stores them apart."""
        names = volatile.removable(job.spec.volatile, job.spec.key_fields)
        return volatile.split(line, names).stable, line

    def find() -> dict[str, str]:
        query = _form(job).keyed(job)
        lines: dict[str, str] = {}
        for key, line in tx.connection().execute(query.where(query.selected_columns[0].in_(keys))):
            lines[key] = min(lines[key], line, key=order) if key in lines else line
        is_enough = ignoring is not None and set(job.spec.volatile) <= set(ignoring)
        return lines if is_enough or not job.is_compacted else reading.with_volatile(tx, job, lines)

    return _read(tx, find, job)


def first_by_key(
    tx: Transaction,
    jobs: Iterable[Job],
    keys: Collection[str],
    *,
    ignoring: Collection[str] | None = None,
) -> dict[str, tuple[Job, str]]:
    """Take each key's item from the first of the jobs that has it."""
    found: dict[str, tuple[Job, str]] = {}
    for job in jobs:
        if wanted := [key for key in keys if key not in found]:
            lines = by_key(tx, job, wanted, ignoring=ignoring)
            found |= {key: (job, lines[key]) for key in wanted if key in lines}
            require_unchanged(tx, job)
    return found


def _form(job: Job) -> ItemReader:
    return reading if job.is_compacted else item_rows


def _read(tx: Transaction, read: Callable[[], T], *jobs: Job) -> T:
    """Read again if a job has been compacted since it was loaded, as its rows may be gone."""
    while True:
        found = read()
        if not any(_notice_compaction(tx, job) for job in jobs):
            return found


def _notice_compaction(tx: Transaction, job: Job) -> bool:
    if job.is_compacted or not job.spec.key:
        return False
    query = select(Job.is_compacted, Job.item_series, Job.run).where(Job.number == job.number)
    if (now := tx.execute(query.where(Job.is_compacted)).first()) is None:
        return False
    for name, value in now._asdict().items():
        set_committed_value(job, name, value)
    return True


def _comparison(job: Job, like: Job | None, only_absent: bool) -> tuple[Select[Any], Select[Any]]:
    """Select the keys to go through, and the distinct ones among them that differ."""
    if like and job.is_compacted and like.is_compacted and job.item_series == like.item_series:
        return reading.differing_keys(job, like)
    every_key = _form(job).keys(job)
    if like is None:
        return every_key, every_key.distinct()
    if only_absent:
        their_keys = _form(like).keys(like)
        has_key = their_keys.where(their_keys.selected_columns[0] == every_key.selected_columns[0])
        return every_key, every_key.where(~has_key.exists()).distinct()
    if job.spec.volatile != like.spec.volatile:  # a null in a line may then stand for a value
        return every_key, every_key.distinct()
    own, theirs = _form(job).keyed(job), _form(like).keyed(like)
    (key, line), (their_key, their_line) = own.selected_columns, theirs.selected_columns
    only_line = case((func.count() == 1, func.min(their_line)))
    same_key = theirs.with_only_columns(only_line).where(their_key == key)
    differs = (func.count() > 1) | func.min(line).is_distinct_from(same_key.scalar_subquery())
    return every_key, own.with_only_columns(key).group_by(key).having(differs)
