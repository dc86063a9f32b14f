"""Submitting, listing, changing, retrying and cancelling jobs."""

import re
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel

from crawlplatform.protocol import Outcome, Role
from scheduler.config import Config
from scheduler.policy import documents
from scheduler.policy.globs import is_glob
from scheduler.policy.spec_types import StrictModel
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Completeness, State
from scheduler.policy.task_counts import url_in_error
from scheduler.services import reruns
from scheduler.services.auth import Caller
from scheduler.services.job_views import JobView, view_job, view_jobs
from scheduler.services.replays import changes_for_replay, submit_replay
from scheduler.services.reruns import WhichSpec
from scheduler.services.spec_checks import check_spec, require_redis
from scheduler.services.tasks import retry_failed
from scheduler.services.views import Page, from_row, split_page
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.cluster import replicas
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import attempts, jobs, lifecycle, task_retries
from scheduler.store.jobs.windows import LEFT_OUT
from scheduler.store.results import data_checks, series, unit_outcomes
from scheduler.store.schedules import globs
from scheduler.store.tables import Job, TaskRow
from scheduler.store.tasks import tasks

# Failed tasks are listed before failed requests, whose cursors have no such prefix.
TASK_CURSOR = re.compile(r"(?:task:([0-9]{1,18}))?")


class JobUpdate(StrictModel):
    priority: int | None = None
    workers: int | None = None


class FailedUrl(BaseModel):
    url: str
    """For a failed task, the URL at which it failed, or else its key."""
    outcome: Outcome
    cause: str
    task: str | None = None
    """The key of the task, if the whole task failed."""
    recovered_by: str | None = None
    """The id of the job in which that task has succeeded since."""


@dataclass(frozen=True)
class RetryEffects:
    changes: list[str]
    """How the job's schedule has changed since."""
    window_kept_by: str | None
    """The job whose complete data the window keeps, whatever the retry fetches."""


def submit(
    db: Database,
    config: Config,
    role: Role,
    spec: JobSpec,
    job_id: str | None,
    version: str | None = None,
) -> JobView:
    check_spec(spec, role, config)
    with db.write() as tx:
        return view_job(tx, jobs.submit(tx, spec, job_id=job_id, version=version))


def get(db: Database, job_id: str) -> JobView:
    with db.read() as tx:
        return view_job(tx, jobs.get(tx, job_id))


def list_newest(
    db: Database,
    limit: int,
    cursor: int | None = None,
    state: State | None = None,
    *,
    search: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
    schedule: str | None = None,
    **filters: str | None,
) -> Page[JobView]:
    states = [state] if state else []
    with db.read() as tx:
        matches = globs.for_filter(tx, schedule) if schedule and is_glob(schedule) else None
        found = jobs.list_newest(
            tx,
            limit=limit + 1,
            before=cursor,
            states=states,
            schedules=matches,
            schedule=schedule if matches is None else None,
            search=search,
            since=since,
            until=until,
            **filters,
        )
        page, next_cursor = split_page(found, limit, lambda job: job.number)
        return Page(results=view_jobs(tx, page), next=next_cursor)


def list_failed_urls(db: Database, job_id: str, limit: int, cursor: str) -> Page[FailedUrl]:
    with db.read() as tx:
        job, found = jobs.get(tx, job_id), []
        if at_task := TASK_CURSOR.fullmatch(cursor):
            found, cursor = _failed_tasks(tx, job, int(at_task[1] or 0), limit + 1), ""
        requests = unit_outcomes.list_failures(tx, job, after=cursor, limit=limit + 1 - len(found))
    found += [
        (row.unit, from_row(FailedUrl, row, task=None, recovered_by=None)) for row in requests
    ]
    page, next_cursor = split_page(found, limit, lambda pair: pair[0])
    return Page(results=[failure for _, failure in page], next=next_cursor)


def update(db: Database, config: Config, job_id: str, change: JobUpdate) -> JobView:
    with db.write() as tx:
        job = jobs.get_active(tx, job_id)
        documents.require_supported(job.spec)  # or rebuilding the spec would drop unknown keys
        job.spec = JobSpec(**job.spec.model_dump() | change.model_dump(exclude_none=True))
        if not job.task_counts:
            require_redis(job.spec, config)
        job.priority = job.spec.priority
        if change.workers:
            lifecycle.resize(tx, job, change.workers)
        return view_job(tx, job)


def cancel(db: Database, caller: Caller, job_id: str) -> JobView:
    with db.write() as tx:
        return view_job(tx, attempts.cancel(tx, job_id, caller.name))


def retry(db: Database, role: Role, job_id: str, spec: WhichSpec = WhichSpec.ORIGINAL) -> JobView:
    with db.write() as tx:
        jobs.require_retryable(job := jobs.get(tx, job_id))
        if job.replay_of:
            return view_job(tx, submit_replay(tx, job, role, spec))
        if not job.tasks_of:
            return view_job(tx, _submit_retry(tx, job, role, spec))
    return retry_failed(db, role, job_id, spec)


def effects_of_retry(db: Database, job_id: str) -> RetryEffects:
    with db.read() as tx:
        jobs.require_retryable(job := jobs.get(tx, job_id))
        effects = RetryEffects(reruns.changes_since(tx, job), _window_kept_by(tx, job))
    return RetryEffects(changes_for_replay(db, [job_id]), None) if job.replay_of else effects


def list_active_of(db: Database, schedule: str) -> list[str]:
    """Return the ids of a schedule's active jobs, including its retries and replays."""
    with db.read() as tx:
        return jobs.active_of(tx, schedule)


def accept(db: Database, job_id: str) -> list[JobView]:
    """Accept an unusual job as normal, and return the jobs that succeed as a result, newest first.

    The job becomes the baseline for later jobs, unless a good job has followed it.
    """
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        oldest_first = sorted(data_checks.acceptable_with(tx, job), key=lambda each: each.number)
        baseline = None if data_checks.has_later_success(tx, job) else job.id
    accepted = []
    for batch in batches.split(oldest_first, JOBS_PER_BATCH):
        with db.write() as tx:
            accepted += data_checks.accept(tx, [each.id for each in batch], baseline=baseline)
    with db.read() as tx:
        return view_jobs(tx, accepted[::-1])


def accept_latest(db: Database, schedule: str) -> list[JobView]:
    with db.read() as tx:
        job = data_checks.latest_unusual(tx, schedule)
    return accept(db, job.id)


def _submit_retry(tx: Transaction, job: Job, role: Role, spec: WhichSpec) -> Job:
    if kept_by := _window_kept_by(tx, job):
        replicas.require_version(tx, "0.2.0", "the retry of a window that has complete data")
    if spec == WhichSpec.PRESENT:
        new = jobs.retry(tx, job, reruns.present_spec(tx, job))
    else:
        reruns.check_rerun(tx, job, role)
        changes = reruns.changes_since(tx, job)
        reruns.warn_if_outdated(new := jobs.retry(tx, job, is_outdated=bool(changes)), changes)
    if kept_by:
        reruns.warn(new, LEFT_OUT.format(f"its window has the complete data of job {kept_by}"))
    elif not job.planned_at and reruns.crawls_something_else(tx, new):
        new.window_data = Completeness.NONE
        reruns.warn(new, LEFT_OUT.format("the schedule crawls something else by now"))
    return new


def _window_kept_by(tx: Transaction, job: Job) -> str | None:
    best = series.best_of_window(tx, job) if job.schedule and job.planned_at else None
    return best.id if best and best.has_complete_data else None


def _failed_tasks(tx: Transaction, job: Job, first: int, limit: int) -> list[tuple[str, FailedUrl]]:
    """Return each failure with the cursor after it."""
    failed = (
        tasks.page(tx, job, [State.FAILED], first=first, limit=limit) if job.task_counts else []
    )
    recovered = task_retries.recovered_by(tx, job, [task.key for task in failed])

    def view(task: TaskRow) -> FailedUrl:
        return FailedUrl(
            url=url_in_error(task.error) or task.key,
            outcome=Outcome.LOST,
            cause=task.error,
            task=task.key,
            recovered_by=recovered.get(task.key),
        )

    return [(f"task:{task.position + 1}", view(task)) for task in failed]
