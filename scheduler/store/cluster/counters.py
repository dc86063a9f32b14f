"""Counters and histograms of the whole cluster, so that every replica reports the same values.

They are written just before a transaction commits, and always in the same order. So their rows are
locked only briefly, and cannot deadlock.
"""

import time
from collections import defaultdict
from enum import StrEnum

from sqlalchemy import Executable, event, select
from sqlalchemy.dialects import mysql, postgresql, sqlite

from scheduler.store.columns import MYSQL
from scheduler.store.database import Transaction
from scheduler.store.tables import CounterRow

BUCKET_BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800, 7200, float("inf"))
SUM = "sum"


class CounterName(StrEnum):
    ATTEMPTS = "attempts_ended"
    JOBS = "jobs_ended"
    ITEMS = "items"
    PROXY_BYTES = "proxy_bytes"


class HistogramName(StrEnum):
    ENQUEUE = "enqueue"
    DEQUEUE = "dequeue"
    QUEUE_WAIT = "queue_wait"
    PLANNED_TO_ENQUEUED = "enqueue_delay"
    PLANNED_TO_STARTED = "start_delay"


def increment(
    tx: Transaction, name: CounterName | HistogramName, label: str = "", by: float = 1
) -> None:
    tx.info.setdefault(CounterRow, defaultdict(float))[name.value, label] += by


def observe(tx: Transaction, name: HistogramName, seconds: float) -> None:
    increment(tx, name, str(next(bound for bound in BUCKET_BOUNDS if seconds <= bound)))
    increment(tx, name, SUM, max(0, seconds))


def time_to_commit(tx: Transaction, name: HistogramName) -> None:
    """Observe how long it is from now until the transaction's rows have been written."""
    tx.info.setdefault(HistogramName, []).append((name, time.monotonic()))


def read(tx: Transaction) -> defaultdict[str, dict[str, float]]:
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, label, value in tx.execute(
        select(CounterRow.name, CounterRow.label, CounterRow.value)
    ):
        found[name][label] = value
    return found


@event.listens_for(Transaction, "before_commit")
def _write_counters(tx: Transaction) -> None:
    if tx.in_nested_transaction():
        return
    if tx.info:
        tx.flush()
    for name, began in tx.info.pop(HistogramName, ()):
        observe(tx, name, time.monotonic() - began)
    if counts := tx.info.pop(CounterRow, None):
        rows = [{"name": key[0], "label": key[1], "value": counts[key]} for key in sorted(counts)]
        tx.connection().execute(_upsert(tx.dialect), rows)


def _upsert(dialect: str) -> Executable:
    if dialect in MYSQL:
        own = mysql.insert(CounterRow)
        return own.on_duplicate_key_update(value=CounterRow.value + own.inserted.value)
    insert = sqlite.insert(CounterRow) if dialect == "sqlite" else postgresql.insert(CounterRow)
    return insert.on_conflict_do_update(
        index_elements=[CounterRow.name, CounterRow.label],
        set_={"value": CounterRow.value + insert.excluded.value},
    )
