"""/api/jobs"""

from typing import Annotated

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from scheduler.api import responses
from scheduler.api.dependencies import (
    RATE_LIMITED_SUBMIT,
    READ,
    SUBMIT,
    Db,
    Limit,
    Offset,
    OptionalArchive,
    Settings,
    Submitter,
    Time,
)
from scheduler.api.errors import VALIDATED_LATER, validate_body
from scheduler.policy.spec_types import JobId
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import State
from scheduler.services import job_files, jobs
from scheduler.services.job_files import JobFileView
from scheduler.services.job_views import JobView
from scheduler.services.jobs import FailedUrl, JobUpdate
from scheduler.services.reruns import WhichSpec
from scheduler.services.views import Page

router = APIRouter(prefix="/api/jobs", tags=["jobs"], dependencies=[READ])


class Submission(JobSpec):
    id: JobId | None = Field(default=None, description="Give one to make the call repeatable.")


@router.post("", status_code=201, dependencies=[RATE_LIMITED_SUBMIT])
def submit_job(
    body: Annotated[Submission, VALIDATED_LATER], db: Db, config: Settings, caller: Submitter
) -> JobView:
    submission = validate_body(Submission, body)
    return jobs.submit(db, config, caller.role, submission.job_spec(), submission.id)


@router.get("")
def list_jobs(
    db: Db,
    schedule: str | None = None,
    project: str | None = None,
    spider: str | None = None,
    state: State | None = None,
    search: str = "",
    since: Time | None = None,
    until: Time | None = None,
    limit: Limit = 100,
    cursor: Offset | None = None,
) -> Page[JobView]:
    """List jobs, newest first.

    `search` matches any part of the id, schedule, spider or project. `since` and `until` are about
    when a job was submitted. `schedule` may be a glob.
    """
    names = {"schedule": schedule, "project": project, "spider": spider}
    return jobs.list_newest(
        db, limit, cursor, state, search=search, since=since, until=until, **names
    )


@router.get("/{job_id}")
def get_job(job_id: str, db: Db) -> JobView:
    return jobs.get(db, job_id)


@router.patch("/{job_id}", dependencies=[SUBMIT])
def change_job(job_id: str, change: JobUpdate, db: Db, config: Settings) -> JobView:
    """Change an active job's priority or, if it has a frontier or tasks, its number of workers."""
    return jobs.update(db, config, job_id, change)


@router.get("/{job_id}/failures")
def list_failures(job_id: str, db: Db, limit: Limit = 100, cursor: str = "") -> Page[FailedUrl]:
    """List the tasks and the URLs that failed permanently, each with its cause."""
    return jobs.list_failed_urls(db, job_id, limit, cursor)


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """A queued job is cancelled at once. A running job is asked to stop, and killed after 10 s."""
    return jobs.cancel(db, caller, job_id)


@router.post("/{job_id}/retry", status_code=201, dependencies=[RATE_LIMITED_SUBMIT])
def retry_job(
    job_id: str, db: Db, caller: Submitter, spec: WhichSpec = WhichSpec.ORIGINAL
) -> JobView:
    """Submit a new job for the same planned time, on the active release.

    It has the job's own spec or, with `spec=present`, its schedule's. It never replaces a window's
    complete data. The retry of a replay is another replay.
    """
    return jobs.retry(db, caller.role, job_id, spec)


@router.get("/{job_id}/items", response_class=StreamingResponse)
def stream_items(job_id: str, db: Db, offset: Offset = 0) -> StreamingResponse:
    """Stream the items as JSON lines, in the order that they were stored, from item `offset`."""
    return responses.stream_items(db, job_id, offset)


@router.get("/{job_id}/files")
def list_job_files(job_id: str, db: Db, limit: Limit = 100, cursor: str = "") -> Page[JobFileView]:
    """List the files that the job wrote, such as its feeds and images, by name."""
    return job_files.list_by_name(db, job_id, limit, cursor)


@router.get("/{job_id}/files.zip", response_class=StreamingResponse)
def download_job_files(job_id: str, db: Db, archive: OptionalArchive) -> StreamingResponse:
    """Download all of the job's files that have no `problem`."""
    return responses.stream_download(job_files.download_all(db, archive, job_id))


@router.get("/{job_id}/files/{name:path}", response_class=StreamingResponse)
def download_job_file(
    job_id: str, name: str, db: Db, archive: OptionalArchive
) -> StreamingResponse:
    """Download one file. The answer is 409 if it has a `problem`."""
    return responses.stream_download(job_files.download(db, archive, job_id, name))


@router.get("/{job_id}/log", response_class=StreamingResponse)
def stream_log(
    job_id: str, request: Request, db: Db, offset: Offset = 0, follow: bool = False
) -> StreamingResponse:
    """Stream the log from a byte offset. With `follow`, the stream goes on until the job ends."""
    return responses.stream_log(request, db, job_id, offset, follow=follow)
