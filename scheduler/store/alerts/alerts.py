"""Opens and closes alerts, in the transaction that finds the cause so that none is lost."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import func, select

from scheduler.policy.alerts import RECOVERY_MESSAGES, AlertKind, Incident
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert

IS_OPEN = Alert.is_open == True  # noqa: E712 - "IS TRUE" would not use the index


def report(
    tx: Transaction, incident: Incident, *, times: int = 1, tally: dict[str, int] | None = None
) -> None:
    """Open an alert, or update the open one without announcing it again."""
    alert = find_open(tx, incident.kind, incident.subject)
    if alert is None:
        alert = Alert(kind=incident.kind, subject=incident.subject, is_open=True, count=0)
        alert.opened_at = tx.now
    alert.title, alert.cause, alert.page = incident.title, incident.cause, incident.page
    alert.count, alert.tally, alert.last_at = alert.count + times, tally, tx.now
    tx.add(alert)


def find_open(tx: Transaction, kind: AlertKind, subject: str) -> Alert | None:
    return tx.lock(Alert, IS_OPEN, Alert.kind == kind, Alert.subject == subject)


def tally_of(tx: Transaction, kind: AlertKind, subject: str) -> dict[str, int]:
    alert = find_open(tx, kind, subject)
    return (alert and alert.tally) or {}


def refresh(tx: Transaction, incident: Incident) -> None:
    """Bring an open alert's text up to date, without counting another occurrence."""
    if alert := find_open(tx, incident.kind, incident.subject):
        alert.title, alert.cause, alert.last_at = incident.title, incident.cause, tx.now


def record_past(tx: Transaction, incident: Incident, lasted: timedelta) -> None:
    """Add an incident to the history. It is over, and the channels have been told."""
    alert = Alert(**vars(incident), count=1, announced=True, needs_notice=False)
    alert.opened_at, alert.last_at, alert.closed_at = tx.now - lasted, tx.now, tx.now
    alert.recovery = RECOVERY_MESSAGES[incident.kind].format(incident.subject)
    tx.add(alert)


def announce(tx: Transaction, news: Incident) -> None:
    """Store an alert that is sent once, and is closed from the start."""
    alert = Alert(**vars(news), count=1)
    alert.opened_at = alert.last_at = alert.closed_at = tx.now
    tx.add(alert)


def disk_full_kind(tx: Transaction) -> AlertKind:
    """Version 0.1.0 cannot read an alert of the kind ``disk_full``."""
    return AlertKind.DISK_FULL if replicas.all_have(tx, "0.2.0") else AlertKind.LOW_DISK


def close(
    tx: Transaction, kinds: Collection[AlertKind], subject: str, recovery: str | None = None
) -> None:
    """Close alerts whose problem is over. ``recovery`` replaces the usual message."""
    for alert in _close(tx, kinds, subject):
        alert.recovery = recovery or RECOVERY_MESSAGES[alert.kind].format(subject)


def dismiss(tx: Transaction, kinds: Collection[AlertKind], subject: str, why: str = "") -> None:
    """Close alerts although nothing has recovered. With no reason, nothing is announced."""
    for alert in _close(tx, kinds, subject):
        alert.recovery, alert.is_unresolved = why, True


def list_open(tx: Transaction, kinds: Collection[AlertKind]) -> Sequence[Alert]:
    return tx.scalars(select(Alert).where(IS_OPEN, Alert.kind.in_(kinds))).all()


def count_open(tx: Transaction) -> dict[AlertKind, int]:
    counts = tx.execute(select(Alert.kind, func.count()).where(IS_OPEN).group_by(Alert.kind))
    return dict.fromkeys(RECOVERY_MESSAGES, 0) | dict(counts.all())


def list_newest(
    tx: Transaction,
    *,
    limit: int,
    before: int | None = None,
    is_open: bool | None = None,
    is_watch: bool | None = None,
) -> Sequence[Alert]:
    query = select(Alert).order_by(Alert.number.desc()).limit(limit)
    if before is not None:
        query = query.where(Alert.number < before)
    if is_open is not None:
        query = query.where(IS_OPEN if is_open else Alert.is_open.is_(None))
    if is_watch is not None:
        kind = AlertKind.WATCH
        query = query.where(Alert.kind == kind if is_watch else Alert.kind != kind)
    return tx.scalars(query).all()


def _close(tx: Transaction, kinds: Collection[AlertKind], subject: str) -> Sequence[Alert]:
    query = select(Alert).where(IS_OPEN, Alert.kind.in_(kinds), Alert.subject == subject)
    found = tx.scalars(query.order_by(Alert.number).with_for_update()).all()
    for alert in found:
        alert.is_open, alert.closed_at, alert.needs_notice = None, tx.now, True
    return found
