"""Deletes expired rows, a small batch at a time. Each step returns how much it deleted."""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, exists, func, select

from scheduler.policy.alerts import AlertKind
from scheduler.policy.states import ACTIVE, TickState
from scheduler.store import batches
from scheduler.store.alerts import alerts
from scheduler.store.batches import BYTES_PER_BATCH, JOBS_PER_BATCH, ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.jobs import start_urls
from scheduler.store.releases import releases
from scheduler.store.results import (
    comparisons,
    files,
    item_writes,
    logs,
    series,
    unit_outcomes,
    webhooks,
)
from scheduler.store.tables import (
    Alert,
    AlertNotice,
    Attempt,
    Job,
    Project,
    Release,
    Schedule,
    TaskList,
    TaskListEntry,
    TaskRow,
    Tick,
)

MAX_CANDIDATE_AGE = timedelta(days=1)
MAX_UNCHECKED_AGE = timedelta(hours=1)
MAX_UNUSED_LIST_AGE = timedelta(hours=1)
AUTO_CLOSE_AFTER = timedelta(days=1)
MAX_NOTICE_AGE = timedelta(days=3)


def expire_logs(tx: Transaction, cutoff: datetime) -> int:
    count = rows = 0
    for job in _finished_jobs(tx, cutoff, Job.has_log.is_(True)):
        with tx.isolated(f"delete the log of job {job.id}"):
            rows += _delete_some_log(tx, job)
            count += 1
        if rows >= ROWS_PER_BATCH:
            break
    return count


def expire_jobs(tx: Transaction, cutoff: datetime) -> int:
    """A job that has items keeps its row, without attempts or log, so that they can be found."""
    owns_nothing = Job.has_redis_keys.is_(False) & Job.has_archive.is_(False)
    count = rows = 0
    for job in _finished_jobs(tx, cutoff, Job.expired.is_(False) & owns_nothing):
        with tx.isolated(f"delete job {job.id}"):
            rows += _expire_job(tx, job)
            count += 1
        if rows >= ROWS_PER_BATCH:
            break
    return count


def expire_items(tx: Transaction, cutoff: datetime) -> int:
    # The first condition is always true, and lets the query use an index.
    with_items = Job.expired.in_([False, True]) & (Job.items > 0)
    is_being_compacted = Job.awaits_compaction & Job.run.is_not(None)
    count = 0
    for job in _finished_jobs(tx, cutoff, with_items & ~is_being_compacted):
        has_more = False
        with tx.isolated(f"delete the items of job {job.id}"):
            count += _expire_items(tx, job, ROWS_PER_BATCH - count)
            has_more = job.items > 0
        if has_more or count >= ROWS_PER_BATCH:
            break
    return count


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
    undelivered = AlertNotice.created_at < tx.now - MAX_NOTICE_AGE
    dropped = batches.delete_some(tx, AlertNotice.number, undelivered)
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
        alerts.dismiss(tx, [alert.kind], alert.subject)
    return dropped + len(idle)


def expire_release(tx: Transaction, keep: int) -> int:
    """Delete one release that is beyond its project's newest ``keep``, and is not in use."""
    unchecked = Release.checked.is_(False) & (Release.created_at < tx.now - MAX_UNCHECKED_AGE)
    rejected = Release.candidate & (Release.created_at < tx.now - MAX_CANDIDATE_AGE)
    being_verified = exists().where(Job.release_id == Release.id, Job.state.in_(ACTIVE))
    if release := tx.find(Release, unchecked | rejected, ~being_verified):
        releases.discard(tx, release.id)
        return 1
    crowded = select(Release.project).group_by(Release.project).having(func.count() > keep)
    for name in tx.scalars(crowded).all():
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
    of_list = TaskListEntry.list_number == found.number
    if not batches.delete_some(tx, TaskListEntry.position, of_list):
        tx.delete(found)
    return 1


def _expire_job(tx: Transaction, job: Job) -> int:
    """Return the number of rows deleted. If they fill a batch, the job waits for the next."""
    rows, job.list_number = 0, None  # first, or a task whose row is gone would show as succeeded
    for delete_some in (
        _delete_some_log,
        _delete_some_tasks,
        unit_outcomes.delete_some,
        files.delete_some,
        start_urls.delete_some,
    ):
        while deleted := delete_some(tx, job):
            if (rows := rows + deleted) >= ROWS_PER_BATCH:
                return rows
    tx.execute(delete(Attempt).where(Attempt.job_number == job.number))
    webhooks.delete_all(tx, job)
    job.expired = True
    _delete_if_empty(tx, job)
    return rows


def _expire_items(tx: Transaction, job: Job, limit: int) -> int:
    count = item_writes.delete_oldest(tx, job, limit)
    job.complete = False
    comparisons.requeue(tx, [job.number])
    if not job.items:
        job.message += " Its items have expired."
    _delete_if_empty(tx, job)
    return count


def _delete_if_empty(tx: Transaction, job: Job) -> None:
    """A job that has no items stays for as long as a retry of its tasks has some."""
    if job.expired and not job.items and not series.task_retries(tx, [job]):
        tx.delete(job)
        comparisons.requeue(tx, [job.number])
        if job.tasks_of and (first := tx.lock(Job, Job.id == job.tasks_of)):
            _delete_if_empty(tx, first)
    tx.flush()


def _delete_some_tasks(tx: Transaction, job: Job) -> int:
    return batches.delete_some(tx, TaskRow.position, TaskRow.job_number == job.number)


def _delete_some_log(tx: Transaction, job: Job) -> int:
    """Return the rows deleted. A large log counts as more, in proportion to its size."""
    rows = logs.delete_some(tx, job)
    return rows and max(rows, job.log_size * ROWS_PER_BATCH // BYTES_PER_BATCH)


def _finished_jobs(tx: Transaction, cutoff: datetime, condition: ColumnElement[bool]) -> list[Job]:
    query = select(Job).where(condition, Job.finished_at < cutoff).limit(JOBS_PER_BATCH)
    return list(tx.scalars(query.with_for_update()))
