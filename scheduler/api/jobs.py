"""/api/jobs"""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from crawlplatform.protocol import Outcome
from scheduler.api.dependencies import NEW_WORK, READ, SUBMIT, Db, Settings, Submitter
from scheduler.api.job_views import JobView, view_job, view_jobs
from scheduler.api.paging import Limit, Page, split
from scheduler.api.spec_validation import admit, admit_again, require_redis
from scheduler.api.streams import NO_SNIFFING, stream_lines
from scheduler.policy.specs import JobId, JobSpec, StrictModel
from scheduler.policy.states import State
from scheduler.store.database import Database
from scheduler.store.jobs import attempts, jobs, lifecycle, replays
from scheduler.store.results import items, logs, unit_outcomes

router = APIRouter(prefix="/api/jobs", tags=["jobs"], dependencies=[READ])

FOLLOW_PAUSE_SECONDS = 0.3

Offset = Annotated[int, Query(ge=0, lt=2**63)]


class Submission(JobSpec):
    id: JobId | None = Field(default=None, description="Give one to make the call repeatable.")


class JobUpdate(StrictModel):
    priority: int | None = None
    workers: int | None = None


class FailedUrl(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    url: str
    outcome: Outcome
    cause: str


@router.post("", status_code=201, dependencies=[NEW_WORK])
def submit_job(submission: Submission, db: Db, config: Settings, caller: Submitter) -> JobView:
    admit(submission, caller.role, config)
    with db.write() as tx:
        return view_job(tx, jobs.submit(tx, submission.job_spec(), job_id=submission.id))


@router.get("")
def list_jobs(
    db: Db,
    schedule: str | None = None,
    project: str | None = None,
    spider: str | None = None,
    state: State | None = None,
    limit: Limit = 100,
    cursor: Offset | None = None,
) -> Page[JobView]:
    """Newest first."""
    with db.read() as tx:
        found = jobs.list_newest(
            tx,
            limit=limit + 1,
            before=cursor,
            states=[state] if state else [],
            schedule=schedule,
            project=project,
            spider=spider,
        )
        page, following = split(found, limit, lambda job: job.number)
        return Page(results=view_jobs(tx, page), next=following)


@router.get("/{job_id}")
def get_job(job_id: str, db: Db) -> JobView:
    with db.read() as tx:
        return view_job(tx, jobs.get(tx, job_id))


@router.patch("/{job_id}", dependencies=[SUBMIT])
def change_job(job_id: str, change: JobUpdate, db: Db, config: Settings) -> JobView:
    """Change an active job's priority, or the number of workers of one with a frontier or tasks."""
    with db.write() as tx:
        job = jobs.get_active(tx, job_id)
        job.spec = JobSpec(**job.spec.model_dump() | change.model_dump(exclude_none=True))
        if not job.task_counts:
            require_redis(job.spec, config)
        job.priority = job.spec.priority
        if change.workers:
            lifecycle.resize(tx, job, change.workers)
        return view_job(tx, job)


@router.get("/{job_id}/failures")
def list_failures(job_id: str, db: Db, limit: Limit = 100, cursor: str = "") -> Page[FailedUrl]:
    """The URLs that failed for good, each with its cause."""
    with db.read() as tx:
        found = unit_outcomes.list_failures(tx, jobs.get(tx, job_id), after=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda row: row.unit)
    return Page(results=[FailedUrl.model_validate(row) for row in page], next=following)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """Immediate for a queued job. A running one is asked to stop, and killed after 10 s."""
    with db.write() as tx:
        return view_job(tx, attempts.cancel(tx, job_id, caller.name))


@router.post("/{job_id}/retry", status_code=201, dependencies=[NEW_WORK])
def retry_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """A new job with the same spec and planned time, on the active release.

    For a replay, that is another replay.
    """
    with db.write() as tx:
        job = jobs.get(tx, job_id)
        admit_again(tx, job, caller.role)
        return view_job(tx, replays.submit(tx, job) if job.replay_of else jobs.retry(tx, job))


@router.get("/{job_id}/items", response_class=StreamingResponse)
def stream_items(job_id: str, db: Db, offset: Offset = 0) -> StreamingResponse:
    """JSON lines, in the order in which they were stored, skipping the first `offset`."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        first = items.serial_at(tx, job, offset)
    return stream_lines(items.iter_batches(db, job, first))


@router.get("/{job_id}/log", response_class=StreamingResponse)
def stream_log(job_id: str, db: Db, offset: Offset = 0, follow: bool = False) -> StreamingResponse:
    """The log from a byte offset. With `follow`, the reply goes on until the job ends."""
    with db.read() as tx:
        jobs.get(tx, job_id)
    pieces = _log_pieces(db, job_id, offset, follow)
    return StreamingResponse(pieces, media_type="text/plain", headers=NO_SNIFFING)


async def _log_pieces(db: Database, job_id: str, offset: int, follow: bool) -> AsyncIterator[bytes]:
    def read() -> tuple[bool, bytes]:
        with db.read() as tx:
            job = jobs.get(tx, job_id)
            return job.state.active, logs.read(tx, job, offset)

    while True:
        active, piece = await run_in_threadpool(read)
        if piece:
            offset += len(piece)
            yield piece
        elif follow and active:
            await asyncio.sleep(FOLLOW_PAUSE_SECONDS)
        else:
            return
