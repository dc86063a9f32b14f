"""The lock in the database that makes one replica the leader."""

from datetime import timedelta

from sqlalchemy import select, update

from crawlplatform.errors import ConflictError
from scheduler.store.database import Transaction
from scheduler.store.tables import Lease

NAME = "leader"
# A row of its own, so that a slow transaction of the leader never holds up its renewals.
FENCE = "fence"
TERM = timedelta(seconds=6)
RENEW_EVERY = timedelta(seconds=1)
# A longer pause between two renewals means that the leader or the database was away.
LONGEST_STEADY_GAP = timedelta(seconds=3)


class DeposedError(ConflictError):
    """Stop leading."""


def current(tx: Transaction) -> Lease | None:
    return tx.find(Lease, Lease.name == NAME, Lease.expires_at > tx.now)


def acquire(tx: Transaction, holder: str) -> int | None:
    """Take or renew the lease, and return its epoch. None means that another replica has it."""
    lease = tx.lock(Lease, Lease.name == NAME)
    assert lease is not None, "the first migration creates it"
    if lease.expires_at <= tx.now:
        lease.holder, lease.epoch, lease.steady_since = holder, lease.epoch + 1, tx.now
        tx.execute(update(Lease).where(Lease.name == FENCE).values(epoch=lease.epoch))
    elif lease.holder != holder:
        return None
    elif tx.now - (lease.expires_at - TERM) > LONGEST_STEADY_GAP:
        lease.steady_since = tx.now
    lease.expires_at = tx.now + TERM
    return lease.epoch


def release(tx: Transaction, holder: str) -> None:
    if lease := tx.lock(Lease, Lease.name == NAME, Lease.holder == holder):
        lease.expires_at = tx.now


def hold(tx: Transaction, epoch: int) -> Lease:
    """Fence a leader's transaction: nobody can take over before it ends."""
    fence = tx.scalar(select(Lease.epoch).where(Lease.name == FENCE).with_for_update(read=True))
    if fence != epoch or (lease := current(tx)) is None:
        raise DeposedError("this replica no longer leads")
    return lease


def steady(tx: Transaction, lease: Lease) -> bool:
    """False just after an outage that the next renewal has yet to record."""
    return tx.now - (lease.expires_at - TERM) <= LONGEST_STEADY_GAP
