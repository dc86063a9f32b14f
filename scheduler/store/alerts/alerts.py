"""Opens and closes alerts, in the transaction that finds the cause so that none is lost."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, func, select

from scheduler.policy.alerts import RECOVERY_MESSAGES, AlertKind, Incident
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert

IS_OPEN = Alert.is_open == True  # noqa: E712 - "IS TRUE" would not use the index


def report(tx: Transaction, incident: Incident, *, times: int = 1) -> None:
    """Open an alert, or update the open one without announcing it again."""
    alert = tx.lock(Alert, *_open(incident.kind, incident.subject))
    if alert is None:
        alert = Alert(kind=incident.kind, subject=incident.subject, is_open=True, count=0)
        alert.opened_at = tx.now
    alert.title, alert.cause, alert.page = incident.title, incident.cause, incident.page
    alert.count, alert.last_at = alert.count + times, tx.now
    tx.add(alert)


def close(
    tx: Transaction, kinds: Collection[AlertKind], subject: str, recovery: str | None = None
) -> None:
    """``recovery`` replaces the usual recovery message. If it is empty, nothing is announced."""
    query = select(Alert).where(IS_OPEN, Alert.kind.in_(kinds), Alert.subject == subject)
    for alert in tx.scalars(query.order_by(Alert.number).with_for_update()).all():
        alert.is_open, alert.closed_at, alert.needs_notice = None, tx.now, True
        alert.recovery = (
            RECOVERY_MESSAGES[alert.kind].format(subject) if recovery is None else recovery
        )


def list_open(tx: Transaction, kinds: Collection[AlertKind]) -> Sequence[Alert]:
    return tx.scalars(select(Alert).where(IS_OPEN, Alert.kind.in_(kinds))).all()


def count_open(tx: Transaction) -> dict[AlertKind, int]:
    counts = tx.execute(select(Alert.kind, func.count()).where(IS_OPEN).group_by(Alert.kind))
    return dict.fromkeys(AlertKind, 0) | dict(counts.all())


def list_newest(
    tx: Transaction, *, limit: int, before: int | None = None, is_open: bool | None = None
) -> Sequence[Alert]:
    query = select(Alert).order_by(Alert.number.desc()).limit(limit)
    if before is not None:
        query = query.where(Alert.number < before)
    if is_open is not None:
        query = query.where(IS_OPEN if is_open else Alert.is_open.is_(None))
    return tx.scalars(query).all()


def _open(kind: AlertKind, subject: str) -> list[ColumnElement[bool]]:
    return [IS_OPEN, Alert.kind == kind, Alert.subject == subject]
