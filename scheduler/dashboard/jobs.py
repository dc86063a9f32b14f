"""/jobs and /jobs/{id}"""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from crawlplatform.errors import NotFoundError
from scheduler.api import scrapyd_pages
from scheduler.api.dependencies import Db
from scheduler.dashboard import change_list, job_tabs
from scheduler.dashboard.forms import parse_cursor
from scheduler.dashboard.job_query import JobQuery
from scheduler.dashboard.rendering import REFRESH_HEADER, redirect, render
from scheduler.policy.repairs import SYMPTOMS
from scheduler.policy.states import RepairState, State
from scheduler.services import job_files, repairs, tasks
from scheduler.services.job_views import view_job
from scheduler.services.jobs import list_failed_urls, list_newest
from scheduler.store.cluster import nodes
from scheduler.store.database import Database
from scheduler.store.jobs import jobs, task_retries
from scheduler.store.repairs import repair_starts
from scheduler.store.results.changes import ItemChange
from scheduler.store.tables import Job

router = APIRouter()

PAGE_SIZE = 50
MAX_ATTEMPTS = 50

Tab = Literal["log", "items", "files", "changes", "tasks", "urls", "stats", "spec"]


@router.get("/jobs")
def show_jobs(request: Request, db: Db, query: Annotated[JobQuery, Query()]) -> Response:
    if _is_scrapyd_client(request):
        return scrapyd_pages.jobs_page(db)
    if query.search and not query.state:
        with db.read() as tx, suppress(NotFoundError):
            return redirect(request, f"/jobs/{jobs.get(tx, query.search).id}")
    page = list_newest(
        db,
        PAGE_SIZE,
        query.cursor,
        query.state,
        search=query.search,
        since=query.since,
        until=query.until,
        schedule=query.schedule,
        project=query.project,
    )
    return render(request, "jobs", page=page, query=query)


def _is_scrapyd_client(request: Request) -> bool:
    """Detect a program such as ScrapydWeb, which expects scrapyd's page at the same address."""
    headers = request.headers
    is_browser = "text/html" in headers.get("accept", "") or REFRESH_HEADER in headers
    is_basic = headers.get("authorization", "").lower().startswith("basic ")
    return is_basic and not is_browser and not request.query_params


class TabQuery(BaseModel):
    tab: Tab | None = None
    cursor: str = ""
    state: State | None = None
    not_found: bool = False
    change: ItemChange | None = None
    log_from: int | None = Field(default=None, ge=0, lt=2**63)


@router.get("/jobs/{job_id}")
def show_job(
    request: Request, job_id: str, db: Db, query: Annotated[TabQuery, Query()]
) -> Response:
    with db.read() as tx:
        row = jobs.get(tx, job_id)
        job = view_job(tx, row)
        node_urls = {node.name: node.url for node in nodes.list_all(tx)}
        latest = task_retries.latest(tx, task_retries.first_job(tx, row))
        repair = repairs.proposed_for(tx, row)
        can_repair = row.reason in SYMPTOMS and not repair_starts.why_not_startable(tx, row)
    # Open the failed tasks by default, but don't switch tabs on someone who is following the log.
    if query.tab is None and query.log_from is None and job.tasks.get(State.FAILED):
        query.tab, query.state = "tasks", query.state or State.FAILED
    query.tab = query.tab or "log"
    return render(
        request,
        "job",
        job=job,
        row=row,
        attempts=job.attempts[-MAX_ATTEMPTS:],
        node_urls=node_urls,
        repair=repair,
        can_repair=can_repair and (repair is None or repair.state == RepairState.FAILED),
        can_retry_tasks=_can_retry_tasks(row, latest),
        content=_content(db, row, query),
        **dict(query),
    )


def _can_retry_tasks(job: Job, latest: Job) -> bool:
    """``latest`` is the job, or the retry of its tasks, that has the unfinished ones."""
    if job.on_demand or job.replay_of or latest.expired:
        return False
    if job.state.active:
        return bool(job.task_counts and job.task_counts.failed) and not job.drained
    return latest.has_unfinished_tasks and not latest.state.active


def _content(db: Database, job: Job, query: TabQuery) -> object:
    cursor = query.cursor
    match query.tab:
        case "log":
            end = parse_cursor(cursor) if cursor else job.log_size
            return job_tabs.log_excerpt(db, job, first=query.log_from or 0, end=end)
        case "items":
            return job_tabs.item_table(db, job, parse_cursor(cursor))
        case "files":
            return job_files.list_by_name(db, job.id, PAGE_SIZE, cursor)
        case "changes":
            return change_list.read(db, job, query.change, cursor)
        case "tasks":
            first, not_found = parse_cursor(cursor), query.not_found
            return tasks.list_for_job(
                db, job.id, query.state, PAGE_SIZE, first, not_found=not_found
            )
        case "urls":
            return list_failed_urls(db, job.id, PAGE_SIZE, cursor)
        case "stats":
            return None  # the job's view has them
    return job.spec.model_dump(mode="json", exclude_defaults=True)
