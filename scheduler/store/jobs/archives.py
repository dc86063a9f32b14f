"""Which earlier archives a job may refer to, and when an archive's files may be deleted.

A job refers only to bodies that are younger than CRAWL_KEEP_ARCHIVES, and stores the others again.
So no file is needed for more than twice that time, although some pages never change.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import aliased

from crawlplatform.protocol import EarlierArchives
from scheduler.policy.revisits import MAX_JOBS_BETWEEN_VISITS
from scheduler.policy.states import ACTIVE, RepairState
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import start_urls
from scheduler.store.results import files, series
from scheduler.store.tables import Job, KeptFolder, Repair

ARCHIVES_PER_RUN = 500
MAX_EARLIER_JOBS = 3  # a partial job lacks some pages, which one before it may have
# As shares of CRAWL_KEEP_ARCHIVES: the margin for a race with retention, the range of ages at which
# bodies are stored again, and the time between two checks of a kept folder.
MARGIN, SPREAD, RECHECK = 0.1, 0.4, 0.1


def begin_reuse(tx: Transaction, job: Job, keep: timedelta) -> EarlierArchives | None:
    """Return what a locked job may refer to, and keep retention from deleting that."""
    is_repeated = job.schedule or job.spec.incremental
    # A scheduler of 0.1.0 would delete the earlier archives as soon as they expire.
    if not (job.spec.archive and is_repeated and replicas.all_have(tx, "0.2.0")):
        return None
    since = max(job.reuses_since or tx.now - keep, tx.now - keep)
    if not (folders := [each.folder for each in _earlier_jobs(tx, job, since + keep * MARGIN)]):
        return None
    job.reuses_since = job.reuses_since or since
    return EarlierArchives(folders=folders, oldest_body=since + keep * MARGIN, spread=keep * SPREAD)


def expired(tx: Transaction, cutoff: datetime) -> Sequence[Job]:
    """Leave out the archives that a replay is reading, or that a repair is comparing with."""
    replay, good = aliased(Job), aliased(Job)
    is_replayed = exists().where(replay.replay_of == Job.id, replay.state.in_(ACTIVE))
    compared = select(func.coalesce(good.replay_of, good.id)).where(
        good.id == Repair.good_job, Repair.state == RepairState.WORKING
    )
    in_use = is_replayed | Job.id.in_(compared)
    query = select(Job).where(Job.has_archive.is_(True), Job.finished_at < cutoff, ~in_use)
    return tx.scalars(query.limit(ARCHIVES_PER_RUN)).all()


def mark_deleted(tx: Transaction, job_number: int) -> bool:
    """Delete a batch of the rows that belong with an archive, and return whether there are more."""
    if (job := tx.lock(Job, Job.number == job_number)) is None:
        return False
    if job.files.listed:
        job.message += " Its files have expired."
    # If this is interrupted, the other rows expire with the job.
    job.has_archive, job.reuses_since = False, None
    return bool(files.delete_some(tx, job) or start_urls.delete_some(tx, job))


def is_referred_to(
    tx: Transaction, series_name: str, created_at: datetime, job_id: str = ""
) -> bool:
    """Whether another job's archive may refer to that of a job that was created at this time."""
    referring = (Job.series == series_name, Job.reuses_since <= created_at)
    return tx.find(Job, *referring, Job.id != job_id) is not None


def keep_folder(tx: Transaction, job: Job, keep: timedelta) -> None:
    check_at = tx.now + keep * RECHECK
    tx.merge(
        KeptFolder(
            folder=job.folder, series=job.series, job_created_at=job.created_at, check_at=check_at
        )
    )


def unneeded_folders(tx: Transaction, keep: timedelta) -> list[str]:
    """Check a batch of the kept folders, and return those that no archive refers to any more."""
    query = select(KeptFolder).where(KeptFolder.check_at <= tx.now).order_by(KeptFolder.check_at)
    due = tx.scalars(query.limit(ARCHIVES_PER_RUN)).all()
    needed = [each.folder for each in due if is_referred_to(tx, each.series, each.job_created_at)]
    postponed = update(KeptFolder).values(check_at=tx.now + keep * RECHECK)
    tx.connection().execute(postponed.where(KeptFolder.folder.in_(needed)))
    return [each.folder for each in due if each.folder not in needed]


def forget_folder(tx: Transaction, folder: str) -> None:
    tx.execute(delete(KeptFolder).where(KeptFolder.folder == folder))


def _earlier_jobs(tx: Transaction, job: Job, since: datetime) -> list[Job]:
    """Return good jobs that have pages, newest first, back to one that has them all."""
    query = select(Job).where(
        Job.series == job.series,
        Job.as_of >= since,
        Job.has_archive,
        Job.replay_of.is_(None),
        series.rank(Job) > 0,
    )
    # Under revisit, a page was last fetched by any of the jobs since its task's last visit.
    found, limit = [], MAX_JOBS_BETWEEN_VISITS if job.spec.revisit else MAX_EARLIER_JOBS
    for each in tx.scalars(query.order_by(Job.as_of.desc()).limit(limit)):
        if each.spec.archive:
            found.append(each)
            if each.crawl_complete and not each.is_sample:
                break
    return found
