"""A schedule's items, job by job in the order in which the jobs succeeded.

A success takes the position after the last, in the transaction that ends its job. Of two that
overlap, the primary key refuses one, which is then repeated. So a reader that has seen a position
has seen every one before it, which a time or a sequence could not promise.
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
    """Where the next item is, with the serial 0 for the end of the job.

    It has the time of the success too, since a restored database uses positions again.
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


def append(tx: Transaction, job: Job, schedule: str) -> None:
    place = {"schedule": schedule, "position": last_position(tx, schedule) + 1}
    tx.add(FeedEntry(**place, job_number=job.number, items=job.items, at=tx.now))


def last_position(tx: Transaction, schedule: str) -> int:
    return (
        tx.scalar(select(func.max(FeedEntry.position)).where(FeedEntry.schedule == schedule)) or 0
    )


def successes_after(
    tx: Transaction, schedule: str, position: int, limit: int
) -> Sequence[FeedEntry]:
    query = select(FeedEntry).where(FeedEntry.schedule == schedule, FeedEntry.position > position)
    return tx.scalars(query.order_by(FeedEntry.position).limit(limit)).all()


def read(
    tx: Transaction, schedule: str, cursor: FeedCursor | None, limit: int
) -> tuple[Job, list[tuple[FeedCursor, str]]] | None:
    """The next items of one job, each with the cursor that follows it. None at the end."""
    if cursor is None:
        found, serial = _oldest_whole(tx, schedule), 0
    else:
        found, serial = _resume(tx, schedule, cursor)
    if found is None:
        return None
    job = tx.get(Job, found.job_number)
    rows = items.bounded_page(tx, job, serial, limit) if job else []
    # Counted after the reading, during which retention may have begun.
    if not job or tx.scalar(select(Job.items).where(Job.number == job.number)) != found.items:
        raise ConflictError(
            "cursor: the items after it have expired, so there is a gap; "
            "start again without a cursor, and see CRAWL_KEEP_ITEMS"
        )
    if not rows:
        raise InvalidError(INVALID_CURSOR)
    cursors = [FeedCursor(found.position, _stamp(found), number + 1) for number, _ in rows]
    if not items.page(tx, job, cursors[-1].serial, 1):
        cursors[-1] = cursors[-1]._replace(serial=0)  # done with, and so free to expire
    return job, list(zip(cursors, (line for _, line in rows), strict=True))


def _stamp(success: FeedEntry) -> str:
    return f"{round(success.at.timestamp() * 1000):x}"


def _oldest_whole(tx: Transaction, schedule: str) -> FeedEntry | None:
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
