"""A schedule's items, job by job, in the order in which the jobs succeeded.

A successful job takes the next position, in the transaction that ends it. If two such transactions
overlap, the primary key refuses one, and it is retried. So a reader that has seen a position has
seen every earlier one, which a timestamp or a sequence could not guarantee.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, func, select

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.store.database import Transaction
from scheduler.store.results import items
from scheduler.store.tables import FeedEntry, Job

INVALID_CURSOR = "cursor: it is not one that a feed has given; copy it again"


class FeedCursor(NamedTuple):
    """The place of the next item. The serial 0 means the end of the job at that position.

    It includes the time of the job's success, since a restored database reuses positions.
    """

    position: int
    stamp: str
    serial: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"([0-9]{1,18})\.([\w-]+)\.([0-9]{1,18})", text)):
            raise InvalidError(INVALID_CURSOR)
        return cls(int(match[1]), match[2], int(match[3]))

    def __str__(self) -> str:
        return ".".join(map(str, self))


class FeedPage(NamedTuple):
    job: Job
    rows: list[tuple[FeedCursor, str]]
    """Each item, with the cursor after it."""
    given_as: str
    complete: bool


def append(tx: Transaction, parts: Sequence[Job], schedule: str) -> None:
    """Add a job's items, and those of the retries of its tasks.

    A reader takes a later job of a window for the window's whole data. So all of these items are
    given together, under the last retry's id.
    """
    complete = parts[0].has_complete_data if parts[1:] else None
    for position, job in enumerate(parts, last_position(tx, schedule) + 1):
        entry = FeedEntry(schedule=schedule, position=position, at=tx.now, complete=complete)
        entry.job_number, entry.items = job.number, job.items
        entry.given_as = None if job is parts[-1] else parts[-1].id
        tx.add(entry)


def last_position(tx: Transaction, schedule: str) -> int:
    return (
        tx.scalar(select(func.max(FeedEntry.position)).where(FeedEntry.schedule == schedule)) or 0
    )


def successes_after(
    tx: Transaction, schedule: str, position: int, limit: int
) -> Sequence[FeedEntry]:
    query = select(FeedEntry).where(FeedEntry.schedule == schedule, FeedEntry.position > position)
    query = query.where(FeedEntry.given_as.is_(None))
    return tx.scalars(query.order_by(FeedEntry.position).limit(limit)).all()


def read(tx: Transaction, schedule: str, cursor: FeedCursor | None, limit: int) -> FeedPage | None:
    """Return the next items of one job, or None at the end."""
    if cursor is None:
        found, serial = _oldest_unexpired(tx, schedule), 0
    else:
        found, serial = _resume(tx, schedule, cursor)
    if found is None:
        return None
    job = tx.get(Job, found.job_number)
    rows = items.bounded_page(tx, job, serial, limit) if job else []
    # The count is checked after reading, because retention may have begun meanwhile.
    if not job or tx.scalar(select(Job.items).where(Job.number == job.number)) != found.items:
        raise ConflictError(
            "cursor: the items after it have expired, so there is a gap; "
            "start again without a cursor, and see CRAWL_KEEP_ITEMS"
        )
    if not rows:
        raise InvalidError(INVALID_CURSOR)
    cursors = [FeedCursor(found.position, _stamp(found), number + 1) for number, _ in rows]
    if not items.page(tx, job, cursors[-1].serial, 1):
        cursors[-1] = cursors[-1]._replace(serial=0)  # the job is fully read, so it may expire
    return FeedPage(
        job,
        list(zip(cursors, (line for _, line in rows), strict=True)),
        given_as=found.given_as or job.id,
        complete=job.complete if found.complete is None else found.complete,
    )


def _stamp(success: FeedEntry) -> str:
    return f"{round(success.at.timestamp() * 1000):x}"


def _oldest_unexpired(tx: Transaction, schedule: str) -> FeedEntry | None:
    whole = (Job.number == FeedEntry.job_number, Job.items == FeedEntry.items)
    return _first(tx, schedule, *whole)


def _resume(tx: Transaction, schedule: str, cursor: FeedCursor) -> tuple[FeedEntry | None, int]:
    own = tx.get(FeedEntry, (schedule, cursor.position))
    if own is None or _stamp(own) != cursor.stamp:
        raise ConflictError("cursor: it is from another schedule, or from before a restore")
    if cursor.serial:
        return own, cursor.serial
    return _first(tx, schedule, FeedEntry.position > cursor.position), 0


def _first(tx: Transaction, schedule: str, *conditions: ColumnElement[bool]) -> FeedEntry | None:
    query = select(FeedEntry).where(
        FeedEntry.schedule == schedule, FeedEntry.items > 0, *conditions
    )
    return tx.scalar(query.order_by(FeedEntry.position).limit(1))
