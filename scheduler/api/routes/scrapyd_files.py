"""scrapyd's /logs and /items directories, served from the database for the whole cluster."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import StreamingResponse

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.api.byte_ranges import requested_range
from scheduler.api.dependencies import READ, Db
from scheduler.api.errors import error_response
from scheduler.api.responses import NO_SNIFFING, answer_head
from scheduler.api.scrapyd_pages import DirectoryEntry, directory_page
from scheduler.export import json_lines
from scheduler.policy.units import show_size
from scheduler.services import scrapyd_jobs
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import items, logs
from scheduler.store.tables import Job

router = APIRouter(tags=["scrapyd"], dependencies=[READ])

MAX_FILES_LISTED = 1000


@router.get("/logs/{project}/{spider}/{job_id}.log", response_class=StreamingResponse)
def read_log_file(
    project: str,
    spider: str,
    job_id: str,
    request: Request,
    db: Db,
    range_header: Annotated[str, Header(alias="range")] = "",
) -> Response:
    """The log of all of the job's attempts. `Range` may ask for one range of bytes."""
    job = scrapyd_jobs.get(db, project, spider, job_id)
    if not job.has_log:
        raise NotFoundError(f"job {job.id} has no log: it has not started, or the log has expired")
    size, headers = job.log_size, {"Accept-Ranges": "bytes"}
    wanted = requested_range(range_header, size)
    if wanted is None:
        status, wanted = 200, range(size)
    elif wanted:
        status, headers["Content-Range"] = 206, f"bytes {wanted[0]}-{wanted[-1]}/{size}"
    else:
        refusal = error_response(416, f"Range: the log has only {size} bytes")
        refusal.headers["Content-Range"] = f"bytes */{size}"
        return refusal
    headers["Content-Length"] = str(len(wanted))
    return _text_file(request, _log_chunks(db, job, wanted), status, headers)


@router.get("/items/{project}/{spider}/{job_id}.jl", response_class=StreamingResponse)
def read_items_file(project: str, spider: str, job_id: str, request: Request, db: Db) -> Response:
    """The job's items so far, as JSON lines."""
    job = scrapyd_jobs.get(db, project, spider, job_id)
    if not job.started_at:
        raise NotFoundError(f"job {job.id} has no items: it has not started")
    return _text_file(request, json_lines.join(items.iter_batches(db, job)), 200, {})


@router.get("/logs/", include_in_schema=False)
@router.get("/items/", include_in_schema=False)
def list_project_directories(request: Request, db: Db) -> Response:
    with db.read() as tx:
        entries = [DirectoryEntry(f"{each.project}/") for each in releases.list_active(tx)]
    return directory_page(request.scope["path"], entries)


@router.get("/logs/{project}/", include_in_schema=False)
@router.get("/items/{project}/", include_in_schema=False)
def list_spider_directories(project: str, request: Request, db: Db) -> Response:
    with db.read() as tx:
        releases.get(tx, project)
        spiders = {name for each in releases.history(tx, project) for name in each.spiders}
    entries = (DirectoryEntry(f"{name}/") for name in sorted(spiders))
    return directory_page(request.scope["path"], entries)


@router.get("/logs/{project}/{spider}/", include_in_schema=False)
def list_log_files(project: str, spider: str, request: Request, db: Db) -> Response:
    entries = (
        DirectoryEntry(f"{job.id}.log", show_size(job.log_size), job.finished_at)
        for job in _newest_jobs(db, project, spider)
        if job.has_log
    )
    return directory_page(request.scope["path"], entries)


@router.get("/items/{project}/{spider}/", include_in_schema=False)
def list_items_files(project: str, spider: str, request: Request, db: Db) -> Response:
    entries = (
        DirectoryEntry(f"{job.id}.jl", f"{job.items:,} items", job.finished_at)
        for job in _newest_jobs(db, project, spider)
        if job.started_at
    )
    return directory_page(request.scope["path"], entries)


answer_head(router)


def _newest_jobs(db: Database, project: str, spider: str) -> Sequence[Job]:
    with db.read() as tx:
        found = jobs.list_newest(tx, limit=MAX_FILES_LISTED, project=project, spider=spider)
        if not found and spider not in releases.get(tx, project).spiders:
            raise NotFoundError(f"{project} has no spider {spider!r}")
    return found


def _log_chunks(db: Database, job: Job, wanted: range) -> Iterator[bytes]:
    while wanted:
        with db.read() as tx:
            chunk = logs.read(tx, job, wanted.start)[: len(wanted)]
        if not chunk:
            raise ConflictError(f"the log of job {job.id} expired while being read")
        yield chunk
        wanted = wanted[len(chunk) :]


def _text_file(
    request: Request, chunks: Iterable[bytes | str], status: int, headers: dict[str, str]
) -> Response:
    body = () if request.method == "HEAD" else chunks
    return StreamingResponse(body, status, headers | NO_SNIFFING, "text/plain")
