"""/jobs and /jobs/{id}"""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import NotFoundError
from scheduler.api import scrapyd_pages
from scheduler.api.dependencies import Db, Offset
from scheduler.dashboard import job_tabs
from scheduler.dashboard.forms import parse_cursor
from scheduler.dashboard.rendering import REFRESH_HEADER, redirect, render
from scheduler.policy.states import State
from scheduler.services import job_files, tasks
from scheduler.services.job_views import view_job
from scheduler.services.jobs import list_failed_urls, list_newest
from scheduler.store.cluster import nodes
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.tables import Job

router = APIRouter()

PAGE_SIZE = 50
MAX_ATTEMPTS = 50

Tab = Literal["log", "items", "files", "changes", "tasks", "urls", "stats", "spec"]


@router.get("/jobs")
def show_jobs(
    request: Request,
    db: Db,
    search: str = "",
    schedule: str | None = None,
    state: State | None = None,
    cursor: Offset | None = None,
) -> Response:
    if _is_scrapyd_client(request):
        return scrapyd_pages.jobs_page(db)
    filters: dict[str, Any] = {"schedule": schedule}
    if search := search.strip():
        with db.read() as tx:
            with suppress(NotFoundError):
                return redirect(request, f"/jobs/{jobs.get(tx, search).id}")
            kinds = (k for k in ("schedule", "spider") if jobs.exists_with(tx, k, search))
            filters = {next(kinds, "project"): search}
    page = list_newest(db, PAGE_SIZE, cursor, state, **filters)
    return render(request, "jobs", page=page, search=search or schedule or "", state=state)


def _is_scrapyd_client(request: Request) -> bool:
    """Detect a program such as ScrapydWeb, which expects scrapyd's page at the same address."""
    headers = request.headers
    is_browser = "text/html" in headers.get("accept", "") or REFRESH_HEADER in headers
    is_basic = headers.get("authorization", "").lower().startswith("basic ")
    return is_basic and not is_browser and not request.query_params


@router.get("/jobs/{job_id}")
def show_job(
    request: Request,
    job_id: str,
    db: Db,
    tab: Tab | None = None,
    cursor: str = "",
    state: State | None = None,
    log_from: Offset | None = None,
) -> Response:
    with db.read() as tx:
        row = jobs.get(tx, job_id)
        job = view_job(tx, row)
        node_urls = {node.name: node.url for node in nodes.list_all(tx)}
    # Open the failed tasks by default, but don't switch tabs on someone who is following the log.
    if tab is None and log_from is None and row.task_counts and row.task_counts.failed:
        tab, state = "tasks", state or State.FAILED
    return render(
        request,
        "job",
        job=job,
        row=row,
        attempts=job.attempts[-MAX_ATTEMPTS:],
        node_urls=node_urls,
        tab=tab or "log",
        state=state,
        content=_content(db, row, tab or "log", cursor, state, log_from),
    )


def _content(
    db: Database, job: Job, tab: Tab, cursor: str, state: State | None, log_from: int | None
) -> object:
    match tab:
        case "log":
            end = parse_cursor(cursor) if cursor else job.log_size
            return job_tabs.log_excerpt(db, job, first=log_from or 0, end=end)
        case "items":
            return job_tabs.item_table(db, job, parse_cursor(cursor))
        case "files":
            return job_files.list_by_name(db, job.id, PAGE_SIZE, cursor)
        case "changes":
            return job_tabs.first_changes(db, job)
        case "tasks":
            return tasks.list_for_job(db, job.id, state, PAGE_SIZE, parse_cursor(cursor))
        case "urls":
            return list_failed_urls(db, job.id, PAGE_SIZE, cursor)
        case "stats":
            return None  # the job's view has them
    return job.spec.model_dump(mode="json", exclude_defaults=True)
