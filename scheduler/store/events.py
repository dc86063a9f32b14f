"""What has happened that somebody should be told of."""

from collections.abc import Sequence

from sqlalchemy import delete, select

from scheduler.store.database import Transaction
from scheduler.store.task_tables import Event

TASKS_FAILED = "tasks_failed"
WEBHOOK_FAILING = "webhook_failing"


def note(tx: Transaction, kind: str, subject: str, message: str) -> None:
    """The caller holds the subject's lock. The first message stays."""
    event = tx.find(Event, Event.kind == kind, Event.subject == subject)
    event = event or Event(kind=kind, subject=subject, message=message, count=0, first_at=tx.now)
    event.count, event.last_at = event.count + 1, tx.now
    tx.add(event)


def newest(tx: Transaction, *, before: int | None, limit: int) -> Sequence[Event]:
    query = select(Event).where(*([] if before is None else [Event.number < before]))
    return tx.scalars(query.order_by(Event.number.desc()).limit(limit)).all()


def forget(tx: Transaction, subject: str) -> None:
    tx.execute(delete(Event).where(Event.subject == subject))
