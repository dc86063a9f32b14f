"""The schedulers that are running."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select

from scheduler.store.database import Transaction
from scheduler.store.tables import Replica

REPORT_EVERY = timedelta(seconds=5)
MAX_SILENCE = 3 * REPORT_EVERY
DELETE_AFTER = timedelta(days=1)


def check_in(tx: Transaction, replica: Replica) -> None:
    replica.seen_at = tx.now
    tx.merge(replica)


def remove(tx: Transaction, name: str) -> None:
    tx.execute(delete(Replica).where(Replica.name == name))


def list_all(tx: Transaction) -> Sequence[Replica]:
    return tx.scalars(select(Replica).order_by(Replica.name)).all()


def list_alive(tx: Transaction) -> list[Replica]:
    return [replica for replica in list_all(tx) if tx.now - replica.seen_at <= MAX_SILENCE]


def delete_dead(tx: Transaction) -> int:
    gone = delete(Replica).where(Replica.seen_at < tx.now - DELETE_AFTER)
    return tx.connection().execute(gone).rowcount
