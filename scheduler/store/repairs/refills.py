"""Replays, on an applied repair, the windows that have failed since the last good job."""

import logging
from collections.abc import Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.jobs import replays
from scheduler.store.repairs import repairs
from scheduler.store.results import series
from scheduler.store.results.series import OtherJob
from scheduler.store.tables import Job, Release, Repair

logger = logging.getLogger(__name__)


def waiting(tx: Transaction) -> Sequence[str]:
    query = select(Repair.id).where(Repair.needs_refill == True)  # noqa: E712 - to use the index
    return tx.scalars(query.limit(JOBS_PER_BATCH)).all()


def queue_some(tx: Transaction, repair_id: str) -> None:
    """Queue a batch of replays. The lock keeps a job that is just ending from being overlooked."""
    if not ((repair := repairs.find(tx, repair_id, lock=True)) and repair.needs_refill):
        return
    repair.needs_refill = False
    if repairs.why_not_applicable(tx, repair):
        return
    for job in reversed(_lost_windows(tx, repair)):
        try:
            replays.submit(tx, job).repair_id = repair.id
        except (ConflictError, InvalidError) as error:
            logger.warning("The repair %s does not replay job %s: %s", repair.id, job.id, error)
        else:
            repair.needs_refill = True  # there may be another batch


def _lost_windows(tx: Transaction, repair: Repair) -> list[Job]:
    """Return a job for each of a batch of failed windows that the repair has not replayed."""
    release = tx.scalars(select(Release).where(Release.id == repair.release_id)).one()
    return replays.replayable_failures(
        tx,
        repair.schedule or "",
        JOBS_PER_BATCH,
        Job.as_of > repair.good_as_of,
        # The schedule may have run another spider for a while.
        Job.project == release.project,
        Job.spider.in_(release.spiders),
        Job.repair_id.is_distinct_from(repair.id),
        ~series.has_other(OtherJob.repair_id == repair.id),
    )
