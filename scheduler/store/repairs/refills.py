"""Replays, on an applied repair, the windows that have failed since the last good job."""

from collections.abc import Sequence

from sqlalchemy import select

from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.jobs import replays
from scheduler.store.repairs import repairs
from scheduler.store.results import series
from scheduler.store.results.series import OtherJob
from scheduler.store.tables import Job, Repair


def waiting(tx: Transaction) -> Sequence[str]:
    query = select(Repair.id).where(Repair.needs_refill == True)  # noqa: E712 - to use the index
    return tx.scalars(query.limit(JOBS_PER_BATCH)).all()


def lost_windows(tx: Transaction, repair: Repair, limit: int) -> list[Job]:
    """Return a job for each failed window that has not yet been replayed on the repair."""
    is_untried = ~series.has_other(OtherJob.repair_id == repair.id)
    on_other_selectors = Job.repair_id.is_distinct_from(repair.id)
    conditions = (Job.as_of > repair.good_as_of, on_other_selectors, is_untried)
    return replays.replayable_failures(tx, repair.schedule or "", limit, *conditions)


def queue_some(tx: Transaction, repair_id: str) -> None:
    """Queue a batch of replays. The lock keeps a job that is just ending from being overlooked."""
    if not ((repair := repairs.find(tx, repair_id, lock=True)) and repair.needs_refill):
        return
    obstacle = repairs.why_not_applicable(tx, repair)
    lost = [] if obstacle else lost_windows(tx, repair, JOBS_PER_BATCH)
    for job in reversed(lost):
        replays.submit(tx, job).repair_id = repair.id
    repair.needs_refill = bool(lost)
