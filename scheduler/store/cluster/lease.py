"""The lock in the database that makes one replica the leader."""

from datetime import timedelta

from sqlalchemy import select, update

from crawlplatform.errors import ConflictError
from scheduler.store.database import Transaction
from scheduler.store.tables import LeaseRow

NAME = "leader"
# The fence has its own row, so that a slow transaction of the leader never blocks its renewals.
FENCE = "fence"
DURATION = timedelta(seconds=6)
RENEW_EVERY = timedelta(seconds=1)
# A longer pause between two renewals means that the leader or the database was down.
MAX_RENEWAL_GAP = timedelta(seconds=3)


class LeadershipLostError(ConflictError):
    """Another replica leads now, so this one must stop the leader's work."""


def current(tx: Transaction) -> LeaseRow | None:
    return tx.find(LeaseRow, LeaseRow.name == NAME, LeaseRow.expires_at > tx.now)


def acquire(tx: Transaction, holder: str) -> int | None:
    """Take or renew the lease, and return its epoch. None means that another replica has it."""
    lease = tx.lock(LeaseRow, LeaseRow.name == NAME)
    assert lease is not None, "the first migration creates it"
    if lease.expires_at <= tx.now:
        lease.holder, lease.epoch, lease.uninterrupted_since = holder, lease.epoch + 1, tx.now
        tx.execute(update(LeaseRow).where(LeaseRow.name == FENCE).values(epoch=lease.epoch))
    elif lease.holder != holder:
        return None
    elif tx.now - (lease.expires_at - DURATION) > MAX_RENEWAL_GAP:
        lease.uninterrupted_since = tx.now
    lease.expires_at = tx.now + DURATION
    return lease.epoch


def release(tx: Transaction, holder: str) -> None:
    if lease := tx.lock(LeaseRow, LeaseRow.name == NAME, LeaseRow.holder == holder):
        lease.expires_at = tx.now


def require_leader(tx: Transaction, epoch: int) -> LeaseRow:
    """Check that the caller still leads, and block a takeover until its transaction ends."""
    fence = tx.scalar(
        select(LeaseRow.epoch).where(LeaseRow.name == FENCE).with_for_update(read=True)
    )
    if fence != epoch or (lease := current(tx)) is None:
        raise LeadershipLostError("this replica no longer leads")
    return lease


def is_uninterrupted(tx: Transaction, lease: LeaseRow) -> bool:
    """False just after an outage that the next renewal has yet to record."""
    return tx.now - (lease.expires_at - DURATION) <= MAX_RENEWAL_GAP
