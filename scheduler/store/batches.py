"""Splits work on any number of rows into short transactions."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import InstrumentedAttribute

from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import MB
from scheduler.store.database import Database, Transaction

T = TypeVar("T")

# What one transaction may take on. A job needs a dozen statements or more to start or to end.
ROWS_PER_BATCH = 2000
BYTES_PER_BATCH = 8 * MB
JOBS_PER_BATCH = 20
# Another process polls for SQLite's write lock, and would never find it free without this pause.
PAUSE_SECONDS = 0.01


def pause(deadline: float = math.inf) -> None:
    """Wait between two transactions of a series.

    Past the deadline, in ``time.monotonic()``, this raises UnavailableError. That frees the thread
    of a node's or an attempt's call. The caller repeats the call, which continues the work.
    """
    if time.monotonic() > deadline:
        raise UnavailableError("the scheduler has more rows to change first; try again")
    time.sleep(PAUSE_SECONDS)


def repeat(db: Database, step: Callable[[Transaction], object], deadline: float = math.inf) -> None:
    """Call ``step``, in a new transaction each time, for as long as it returns a true value."""
    while True:
        with db.write() as tx:
            if not step(tx):
                return
        pause(deadline)


def split(rows: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Yield ``size`` rows at a time, with a pause between the batches."""
    for start in range(0, len(rows), size):
        if start:
            pause()
        yield rows[start : start + size]


def count_within(sizes: Sequence[int], max_size: int) -> int:
    """Return how many of the first rows fit in ``max_size``, but at least 1."""
    return max(1, sum(total <= max_size for total in accumulate(sizes)))


def first_rows(
    tx: Transaction,
    key: InstrumentedAttribute[Any],
    *conditions: ColumnElement[bool],
    limit: int = ROWS_PER_BATCH,
) -> list[ColumnElement[bool]]:
    """Narrow the conditions to the first ``limit`` rows, in the order of a unique, indexed key."""
    beyond = tx.scalar(select(key).where(*conditions).order_by(key).offset(limit).limit(1))
    return [*conditions] if beyond is None else [*conditions, key < beyond]


def delete_some(
    tx: Transaction,
    key: InstrumentedAttribute[Any],
    *conditions: ColumnElement[bool],
    limit: int = ROWS_PER_BATCH,
) -> int:
    """Delete the rows that ``first_rows`` chooses, and return how many there were."""
    statement = delete(key.class_).where(*first_rows(tx, key, *conditions, limit=limit))
    return tx.connection().execute(statement).rowcount
