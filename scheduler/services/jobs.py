"""Submitting, listing, changing, retrying and cancelling jobs."""

from pydantic import BaseModel

from crawlplatform.protocol import Outcome, Role
from scheduler.config import Config
from scheduler.policy import documents
from scheduler.policy.specs import JobSpec, StrictModel
from scheduler.policy.states import State
from scheduler.services.auth import Caller
from scheduler.services.job_views import JobView, view_job, view_jobs
from scheduler.services.replays import submit_replay
from scheduler.services.spec_checks import check_rerun, check_spec, require_redis
from scheduler.services.views import Page, from_row, split_page
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Database
from scheduler.store.jobs import attempts, jobs, lifecycle
from scheduler.store.results import data_checks, unit_outcomes


class JobUpdate(StrictModel):
    priority: int | None = None
    workers: int | None = None


class FailedUrl(BaseModel):
    url: str
    outcome: Outcome
    cause: str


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
    **filters: str | None,
) -> Page[JobView]:
    states = [state] if state else []
    with db.read() as tx:
        found = jobs.list_newest(tx, limit=limit + 1, before=cursor, states=states, **filters)
        page, next_cursor = split_page(found, limit, lambda job: job.number)
        return Page(results=view_jobs(tx, page), next=next_cursor)


def list_failed_urls(db: Database, job_id: str, limit: int, cursor: str) -> Page[FailedUrl]:
    with db.read() as tx:
        found = unit_outcomes.list_failures(tx, jobs.get(tx, job_id), after=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda row: row.unit)
    return Page(results=[from_row(FailedUrl, row) for row in page], next=next_cursor)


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


def retry(db: Database, role: Role, job_id: str) -> JobView:
    with db.write() as tx:
        job = jobs.get(tx, job_id)
        if job.replay_of:
            return view_job(tx, submit_replay(tx, job, role))
        check_rerun(tx, job, role)
        return view_job(tx, jobs.retry(tx, job))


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
