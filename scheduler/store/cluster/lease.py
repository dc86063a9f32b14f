"""The lock in the database that makes one replica the leader."""

from datetime import datetime, timedelta

from sqlalchemy import select, update

from crawlplatform.errors import ConflictError
from scheduler.policy.clock_steps import MIN_STEP
from scheduler.store.database import Transaction
from scheduler.store.tables import LeaseRow

NAME = "leader"
# The fence has its own row, so that a slow transaction of the leader never blocks its renewals.
FENCE = "fence"
DURATION = timedelta(seconds=6)
RENEW_EVERY = timedelta(seconds=1)
# A longer pause between two renewals means that the leader or the database was down.
MAX_RENEWAL_GAP = timedelta(seconds=3)
_LEASE = select(LeaseRow).where(LeaseRow.name == NAME)
_FENCE_EPOCH = select(LeaseRow.epoch).where(LeaseRow.name == FENCE).with_for_update(read=True)


class LeadershipLostError(ConflictError):
    """Another replica leads now, so this one must stop the leader's work."""


def current(tx: Transaction) -> LeaseRow | None:
    lease = tx.scalar(_LEASE)
    return lease if lease and _is_valid(tx, lease) else None


def acquire(tx: Transaction, holder: str) -> int | None:
    """Take or renew the lease, and return its epoch. None means that another replica has it."""
    lease = tx.lock_by(LeaseRow, LeaseRow.name, NAME)
    assert lease is not None, "the first migration creates it"
    since_renewal = tx.now - _renewed_at(lease)
    if not _is_valid(tx, lease):
        lease.holder, lease.epoch, lease.uninterrupted_since = holder, lease.epoch + 1, tx.now
        tx.execute(update(LeaseRow).where(LeaseRow.name == FENCE).values(epoch=lease.epoch))
    elif lease.holder != holder:
        return None
    elif since_renewal > MAX_RENEWAL_GAP:
        lease.uninterrupted_since = tx.now
    # This needs no earlier reading of the clock, so it also finds a step during a restart.
    if since_renewal < -MIN_STEP:
        record_clock_step(tx, since_renewal)
    lease.expires_at = tx.now + DURATION
    return lease.epoch


def release(tx: Transaction, holder: str) -> None:
    if lease := tx.lock(LeaseRow, LeaseRow.name == NAME, LeaseRow.holder == holder):
        lease.expires_at = tx.now


def require_leader(tx: Transaction, epoch: int) -> LeaseRow:
    """Check that the caller still leads, and block a takeover until its transaction ends."""
    if tx.scalar(_FENCE_EPOCH) != epoch or (lease := current(tx)) is None:
        raise LeadershipLostError("this replica no longer leads")
    return lease


def is_uninterrupted(tx: Transaction, lease: LeaseRow) -> bool:
    """False just after an outage or a clock step, until it has been accounted for."""
    return lease.clock_step is None and abs(tx.now - _renewed_at(lease)) <= MAX_RENEWAL_GAP


def record_interruption(tx: Transaction) -> None:
    """Count silences only from now. The caller has just acquired the lease."""
    tx.get_one(LeaseRow, NAME).uninterrupted_since = tx.now


def record_clock_step(tx: Transaction, step: timedelta) -> None:
    """Note that the stored times need adjusting. The caller has just acquired the lease."""
    tx.get_one(LeaseRow, NAME).clock_step = step.total_seconds()
    record_interruption(tx)


def pending_clock_step(tx: Transaction) -> timedelta | None:
    seconds = tx.scalar(select(LeaseRow.clock_step).where(LeaseRow.name == NAME))
    return None if seconds is None else timedelta(seconds=seconds)


def clear_clock_step(tx: Transaction, step: timedelta) -> None:
    """Note that the stored times have been adjusted, unless there has been another step since."""
    same_step = (LeaseRow.name == NAME, LeaseRow.clock_step == step.total_seconds())
    tx.execute(update(LeaseRow).where(*same_step).values(clock_step=None))


def _is_valid(tx: Transaction, lease: LeaseRow) -> bool:
    """A lease from before the clock was set back is void, since its holder may be dead."""
    return abs(tx.now - _renewed_at(lease)) < DURATION


def _renewed_at(lease: LeaseRow) -> datetime:
    return lease.expires_at - DURATION
