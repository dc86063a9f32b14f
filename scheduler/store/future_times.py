"""Corrects the stored times from which waits and silences are measured, after a clock step."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import InstrumentedAttribute

from scheduler.policy.states import ACTIVE, State
from scheduler.store.database import Transaction
from scheduler.store.tables import AlertNotice, Attempt, Job, Node, Replica, TaskRow, Webhook

BATCH = 500


@dataclass(frozen=True)
class Timer:
    """A column at which a wait ends or from which one is measured, and the rows that still wait."""

    column: InstrumentedAttribute[Any]
    rows: ColumnElement[bool] = true()  # noqa: RUF009 - it is a constant


TIMERS = (
    Timer(Job.not_before, Job.state.in_(ACTIVE)),
    Timer(Job.started_at, Job.state.in_(ACTIVE)),
    Timer(Attempt.started_at, Attempt.state.in_(ACTIVE)),
    Timer(Attempt.last_contact_at, Attempt.state.in_(ACTIVE)),
    Timer(Attempt.progressed_at, Attempt.state.in_(ACTIVE)),
    Timer(Attempt.stop_requested_at, Attempt.state.in_(ACTIVE)),
    Timer(TaskRow.touched_at, TaskRow.state.in_(ACTIVE)),
    Timer(Node.seen_at),
    Timer(Node.suspended_until),
    Timer(Replica.seen_at),
    Timer(Webhook.next_at),
    Timer(AlertNotice.next_at),
)


def pull_back(tx: Transaction, timer: Timer) -> bool:
    """Set a batch of a timer's future values to now. Return whether there may be more."""
    query = select(timer.column.class_).where(timer.rows, timer.column > tx.now)
    rows = tx.scalars(query.limit(BATCH).with_for_update()).all()
    for row in rows:
        setattr(row, timer.column.key, tx.now)
    return len(rows) == BATCH


def discount_step(tx: Transaction, step: timedelta) -> None:
    """Keep a step forward from counting towards the running attempts' timeouts."""
    if step <= timedelta():
        return
    running = select(Attempt).where(Attempt.state == State.RUNNING).order_by(Attempt.id)
    for attempt in tx.scalars(running.with_for_update()).all():
        attempt.started_at = attempt.started_at and min(attempt.started_at + step, tx.now)
