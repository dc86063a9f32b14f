"""The notices that each channel has yet to receive, in order. A delivered notice is deleted."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import Select, delete, func, select, update

from crawlplatform.backoff import exponential
from scheduler.policy.alerts import AlertKind
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert, AlertNotice

BATCH = 1000
GATHER_DELAY = timedelta(seconds=2)  # waits for more alerts with the same cause
# If its sender dies, a message is due again after this.
LEASE = timedelta(seconds=60)
MAX_RETRY_SECONDS = 300


def has_unannounced(tx: Transaction) -> bool:
    return tx.find(Alert, Alert.needs_notice == True) is not None  # noqa: E712


def enqueue(tx: Transaction, channels: Collection[str]) -> None:
    """Turn a batch of openings and recoveries into a notice for each channel."""
    query = select(Alert).where(Alert.needs_notice == True).order_by(Alert.number)  # noqa: E712
    times = {"created_at": tx.now, "next_at": tx.now + GATHER_DELAY}
    for alert in tx.scalars(query.limit(BATCH).with_for_update(skip_locked=True)).all():
        pending = [*([] if alert.announced else [False]), *([True] if alert.recovery else [])]
        own = alert.channel_secret and name_of_secret(alert.project or "", alert.channel_secret)
        tx.add_all(
            AlertNotice(
                alert_number=alert.number, is_recovery=is_recovery, channel=channel, **times
            )
            for is_recovery in pending
            for channel in ([own] if own else channels)
        )
        alert.announced, alert.needs_notice = True, False


def name_of_secret(project: str, secret: str) -> str:
    """Name the channel that a secret holds. The name stays the same if its URL is corrected."""
    return f"{secret[:50]}-{hashlib.sha256(f'{project}/{secret}'.encode()).hexdigest()[:12]}"


def secret_channels(tx: Transaction) -> Sequence[str]:
    """Return the names of the watches' own channels that have notices."""
    oldest = select(func.min(AlertNotice.number)).group_by(AlertNotice.channel)
    query = select(AlertNotice.channel).join(Alert, Alert.number == AlertNotice.alert_number)
    wanted = (AlertNotice.number.in_(tx.scalars(oldest).all()), Alert.channel_secret.is_not(None))
    return tx.scalars(query.where(*wanted)).all()


def is_due(tx: Transaction, channel: str) -> bool:
    """Only the first notice counts, so that a recovery never overtakes its alert."""
    first = _waiting(channel).with_only_columns(AlertNotice.next_at).limit(1)
    return (next_at := tx.scalar(first)) is not None and next_at <= tx.now


def claim(tx: Transaction, channel: str) -> list[tuple[AlertNotice, Alert]]:
    """Lease the channel's notices. Those that the next message leaves out are due after it."""
    if not is_due(tx, channel):
        return []
    found = [(notice, alert) for notice, alert in tx.execute(_waiting(channel).limit(BATCH))]
    if found:
        found[0][0].next_at = tx.now + LEASE
    return found


def record_delivery(tx: Transaction, notices: Sequence[AlertNotice], error: str) -> None:
    these = AlertNotice.number.in_([notice.number for notice in notices])
    if not error:
        tx.execute(delete(AlertNotice).where(these))
        return
    pause = timedelta(seconds=exponential(notices[0].tries + 1, first=2, maximum=MAX_RETRY_SECONDS))
    tx.execute(
        update(AlertNotice)
        .where(these)
        .values(tries=AlertNotice.tries + 1, error=error, next_at=tx.now + pause)
    )


def count_undelivered(tx: Transaction) -> int:
    return tx.execute(select(func.count()).where(AlertNotice.tries > 0)).scalar_one()


def delivery_errors(tx: Transaction, found: Sequence[Alert]) -> dict[int, dict[str, str]]:
    """By alert and channel, why the last delivery failed."""
    query = select(AlertNotice).where(AlertNotice.alert_number.in_([each.number for each in found]))
    errors: dict[int, dict[str, str]] = {}
    for notice in tx.scalars(query.where(AlertNotice.tries > 0)):
        errors.setdefault(notice.alert_number, {})[notice.channel] = notice.error
    return errors


def _waiting(channel: str) -> Select[AlertNotice, Alert]:
    """Select a channel's notices, oldest first, but with incidents before watches."""
    query = select(AlertNotice, Alert).where(
        AlertNotice.channel == channel, Alert.number == AlertNotice.alert_number
    )
    return query.order_by(Alert.kind == AlertKind.WATCH, AlertNotice.number)
