"""How items differ from job to job: changes, one key's history, and accepting a new normal."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from scheduler.api.dependencies import READ, SUBMIT, Db
from scheduler.api.job_views import JobView, view_job, view_jobs
from scheduler.api.paging import Page, Time
from scheduler.api.streams import stream_objects
from scheduler.store.jobs import jobs
from scheduler.store.results import changes, data_checks, series

router = APIRouter(prefix="/api", tags=["changes"], dependencies=[READ])

Key = Annotated[list[str], Query(description="Once for each field of the key.")]


@router.get("/jobs/{job_id}/changes", response_class=StreamingResponse)
def stream_changes(job_id: str, db: Db) -> StreamingResponse:
    """JSON lines of `change`, `key` and `fields`. The header Crawl-Compared-With names the
    previous good job, if there is one."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        earlier = changes.predecessors(tx, job)
    reply = stream_objects(changes.between(db, job, earlier))
    if earlier:
        reply.headers["Crawl-Compared-With"] = earlier[0].id
    return reply


@router.get("/jobs/{job_id}/history", response_class=StreamingResponse)
def stream_history(
    job_id: str, key: Key, db: Db, since: Time | None = None, until: Time | None = None
) -> StreamingResponse:
    """JSON lines of `as_of`, `job`, `complete` and `item`, oldest first: one for each good job of
    this one's schedule or, without one, of its spider and arguments."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
    return stream_objects(changes.history(db, job, key, since, until))


@router.get("/schedules/{name}/latest")
def get_latest(name: str, db: Db) -> JobView:
    """The good job whose items are the most recent."""
    with db.read() as tx:
        return view_job(tx, series.latest_good(tx, name))


@router.post("/jobs/{job_id}/accept", dependencies=[SUBMIT])
def accept_job(job_id: str, db: Db) -> Page[JobView]:
    """Make an `unusual` job the new normal. The answer has the jobs that now have succeeded."""
    with db.write() as tx:
        return Page(results=view_jobs(tx, data_checks.accept(tx, jobs.get(tx, job_id, lock=True))))


@router.post("/schedules/{name}/accept", dependencies=[SUBMIT])
def accept_schedule(name: str, db: Db) -> Page[JobView]:
    """The same, for the schedule's latest such job."""
    with db.write() as tx:
        return Page(
            results=view_jobs(tx, data_checks.accept(tx, data_checks.latest_unusual(tx, name)))
        )
