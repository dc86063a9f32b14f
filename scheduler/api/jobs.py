"""/api/jobs"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field

from crawlplatform.errors import ConflictError
from scheduler.api.access import READ, Db, Submitter
from scheduler.api.job_views import JobView, view_job, view_jobs
from scheduler.api.paging import Limit, Page, split
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobId, JobSpec
from scheduler.policy.states import State
from scheduler.store import attempts, items, jobs, logs, schedules
from scheduler.store.database import Database
from scheduler.store.tables import Job

router = APIRouter(prefix="/api/jobs", tags=["jobs"], dependencies=[READ])

FOLLOW_PAUSE_SECONDS = 0.3
READ_BYTES = 2**20
# Scraped text must stay text, whatever a browser thinks it looks like.
NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}

Offset = Annotated[int, Query(ge=0, lt=2**63)]


class Submission(JobSpec):
    id: JobId | None = Field(default=None, description="Give one to make the call repeatable.")


@router.post("", status_code=201)
def submit_job(submission: Submission, db: Db, caller: Submitter) -> JobView:
    check_permissions(submission, caller.role)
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
        found = jobs.newest(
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


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """Immediate for a queued job. A running one is asked to stop, and killed after 10 s."""
    with db.write() as tx:
        return view_job(tx, attempts.cancel(tx, job_id, caller.name))


@router.post("/{job_id}/retry", status_code=201)
def retry_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """A new job with the same spec and planned time, on the active release."""
    with db.write() as tx:
        job = jobs.get(tx, job_id)
        # Any submit token may run a schedule, but only as it stands today.
        if not (job.schedule and schedules.runs(tx, job.schedule, job.spec)):
            check_permissions(job.spec, caller.role)
        return view_job(tx, jobs.repeat(tx, job))


@router.get("/{job_id}/items", response_class=StreamingResponse)
def stream_items(job_id: str, db: Db, offset: Offset = 0) -> StreamingResponse:
    """JSON lines, in the order in which they were yielded, skipping the first `offset`."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    lines = _item_lines(db, job, offset)
    return StreamingResponse(lines, media_type="application/x-ndjson", headers=NO_SNIFFING)


@router.get("/{job_id}/log", response_class=StreamingResponse)
def stream_log(job_id: str, db: Db, offset: Offset = 0, follow: bool = False) -> StreamingResponse:
    """The log from a byte offset. With `follow`, the reply goes on until the job ends."""
    with db.read() as tx:
        jobs.get(tx, job_id)
    pieces = _log_pieces(db, job_id, offset, follow)
    return StreamingResponse(pieces, media_type="text/plain", headers=NO_SNIFFING)


def _item_lines(db: Database, job: Job, position: int) -> Iterator[bytes]:
    count = 10
    while position < job.items:
        with db.read() as tx:
            lines = items.page(tx, job, position, min(count, job.items - position))
            # Breaking the connection is the only way left to say that the reply is not whole.
            if not lines or jobs.get(tx, job.id).tries != job.tries:
                raise ConflictError(f"the items of job {job.id} were replaced while being read")
        piece = "".join(f"{line}\n" for line in lines).encode()
        yield piece
        position += len(lines)
        count = max(1, min(4 * count, 2000, READ_BYTES * len(lines) // len(piece)))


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
