"""Deletes expired rows, a small batch at a time. Each step returns how much it deleted."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import InstrumentedAttribute, aliased

from scheduler.policy.alerts import AlertKind
from scheduler.policy.states import ACTIVE, TickState
from scheduler.store.alerts import alerts
from scheduler.store.database import Transaction
from scheduler.store.jobs import start_urls
from scheduler.store.releases import releases
from scheduler.store.results import files, items, unit_outcomes, webhooks
from scheduler.store.tables import (
    Alert,
    AlertNotice,
    Attempt,
    Job,
    LogChunk,
    Project,
    Release,
    Schedule,
    TaskList,
    TaskListEntry,
    TaskRow,
    Tick,
)

JOBS_PER_BATCH = 20
ROWS_PER_BATCH = 2000
ARCHIVES_PER_RUN = 500
MAX_CANDIDATE_AGE = timedelta(days=1)
MAX_UNCHECKED_AGE = timedelta(hours=1)
MAX_UNUSED_LIST_AGE = timedelta(hours=1)
AUTO_CLOSE_AFTER = timedelta(days=1)
MAX_NOTICE_AGE = timedelta(days=3)


def expire_logs(tx: Transaction, cutoff: datetime) -> int:
    count = 0
    for job in _finished_jobs(tx, cutoff, Job.has_log.is_(True)):
        with tx.isolated(f"delete the log of job {job.id}"):
            _delete_log(tx, job)
            count += 1
    return count


def expire_jobs(tx: Transaction, cutoff: datetime) -> int:
    """A job that has items keeps its row, without attempts or log, so that they can be found."""
    owns_nothing = Job.has_redis_keys.is_(False) & Job.has_archive.is_(False)
    count = 0
    for job in _finished_jobs(tx, cutoff, Job.expired.is_(False) & owns_nothing):
        with tx.isolated(f"delete job {job.id}"):
            if _delete_some(tx, TaskRow.position, TaskRow.job_number == job.number):
                return count + 1  # its tasks are enough for one batch
            _expire_job(tx, job)
            count += 1
    return count


def expire_items(tx: Transaction, cutoff: datetime) -> int:
    count = 0
    for job in _finished_jobs(tx, cutoff, Job.items > 0):
        with tx.isolated(f"delete the items of job {job.id}"):
            count += _expire_items(tx, job, ROWS_PER_BATCH - count)
        if count >= ROWS_PER_BATCH:
            break
    return count


def old_archives(tx: Transaction, cutoff: datetime) -> Sequence[Job]:
    replay = aliased(Job)
    in_use = exists().where(replay.replay_of == Job.id, replay.state.in_(ACTIVE))
    query = select(Job).where(Job.has_archive.is_(True), Job.finished_at < cutoff, ~in_use)
    return tx.scalars(query.limit(ARCHIVES_PER_RUN)).all()


def mark_archive_deleted(tx: Transaction, job_number: int) -> None:
    if job := tx.lock(Job, Job.number == job_number):
        if job.files.listed:
            job.message += " Its files have expired."
        files.delete_all(tx, job)
        job.has_archive = False
        start_urls.delete_all(tx, job)


def expire_ticks(tx: Transaction, cutoff: datetime) -> int:
    finished = (
        Tick.state != TickState.PENDING,
        Tick.job_state.not_in(ACTIVE) | Tick.job_id.is_(None),
    )
    ticks = tx.scalars(select(Tick).where(Tick.planned_at < cutoff, *finished).limit(200)).all()
    for tick in ticks:
        tx.delete(tick)
    return len(ticks)


def expire_alerts(tx: Transaction, cutoff: datetime) -> int:
    undelivered = exists().where(AlertNotice.alert_number == Alert.number)
    old = select(Alert.number).where(Alert.closed_at < cutoff, ~Alert.needs_notice, ~undelivered)
    if numbers := tx.scalars(old.limit(ROWS_PER_BATCH)).all():
        tx.execute(delete(Alert).where(Alert.number.in_(numbers)))
    return len(numbers)


def close_idle_alerts(tx: Transaction) -> int:
    """Close the alerts that no event will ever close, and drop the notices of removed channels."""
    tx.execute(delete(AlertNotice).where(AlertNotice.created_at < tx.now - MAX_NOTICE_AGE))
    one_off = (Alert.kind == AlertKind.TASKS_FAILED) & ~exists().where(
        Schedule.name == Alert.subject
    )
    query = select(Alert).where(
        alerts.IS_OPEN,
        one_off | (Alert.kind == AlertKind.WEBHOOK_FAILING),
        Alert.last_at < tx.now - AUTO_CLOSE_AFTER,
    )
    idle = tx.scalars(query.limit(JOBS_PER_BATCH)).all()
    for alert in idle:
        alerts.close(tx, [alert.kind], alert.subject, "")
    return len(idle)


def expire_release(tx: Transaction, keep: int) -> int:
    """Delete one release that is beyond its project's newest ``keep``, and is not in use."""
    unchecked = Release.checked.is_(False) & (Release.created_at < tx.now - MAX_UNCHECKED_AGE)
    rejected = Release.candidate & (Release.created_at < tx.now - MAX_CANDIDATE_AGE)
    being_verified = exists().where(Job.release_id == Release.id, Job.state.in_(ACTIVE))
    if release := tx.find(Release, unchecked | rejected, ~being_verified):
        releases.discard(tx, release.id)
        return 1
    for name in tx.scalars(select(Project.name)).all():
        for release in releases.history(tx, name)[keep:]:
            # so that nobody rolls back to it meanwhile
            project = tx.lock(Project, Project.name == name)
            if project and release.id != project.release_id and not releases.in_use(tx, release.id):
                releases.discard(tx, release.id)
                return 1
    return 0


def expire_list(tx: Transaction) -> int:
    """Delete a batch of one task list that is replaced or temporary, and that no job uses."""
    unwanted = TaskList.name.is_(None) | TaskList.temporary
    in_use = exists().where(Job.list_number == TaskList.number)
    query = select(TaskList).where(
        unwanted, TaskList.used_at < tx.now - MAX_UNUSED_LIST_AGE, ~in_use
    )
    if (found := tx.scalar(query.limit(1).with_for_update())) is None:
        return 0
    found.name = None
    if not _delete_some(tx, TaskListEntry.position, TaskListEntry.list_number == found.number):
        tx.delete(found)
    return 1


def _expire_job(tx: Transaction, job: Job) -> None:
    _delete_log(tx, job)
    tx.execute(delete(Attempt).where(Attempt.job_number == job.number))
    unit_outcomes.delete_all(tx, job)
    webhooks.delete_all(tx, job)
    files.delete_all(tx, job)  # any that an older scheduler left when it deleted the archive
    job.list_number, job.expired = None, True
    if not job.items:
        tx.delete(job)
    tx.flush()


def _expire_items(tx: Transaction, job: Job, limit: int) -> int:
    before = job.items
    items.delete_oldest(tx, job, limit)
    job.complete = False
    if not job.items:
        job.message += " Its items have expired."
        if job.expired:
            tx.delete(job)
    tx.flush()
    return before - job.items


def _delete_some(
    tx: Transaction, position: InstrumentedAttribute[int], owner: ColumnElement[bool]
) -> bool:
    if (first := tx.scalar(select(func.min(position)).where(owner))) is not None:
        tx.execute(delete(position.class_).where(owner, position < first + ROWS_PER_BATCH))
    return first is not None


def _finished_jobs(tx: Transaction, cutoff: datetime, condition: ColumnElement[bool]) -> list[Job]:
    query = select(Job).where(condition, Job.finished_at < cutoff).limit(JOBS_PER_BATCH)
    return list(tx.scalars(query.with_for_update()))


def _delete_log(tx: Transaction, job: Job) -> None:
    tx.execute(delete(LogChunk).where(LogChunk.job_number == job.number))
    job.has_log = False
