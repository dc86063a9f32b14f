"""A job's tasks, and /api/lists: task files that a job or a schedule names in its `tasks`."""

import tempfile

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from scheduler.api.dependencies import (
    RATE_LIMITED_SUBMIT,
    READ,
    SUBMIT,
    Db,
    Limit,
    Offset,
    Submitter,
)
from scheduler.policy.spec_types import Name
from scheduler.policy.states import State
from scheduler.services import tasks
from scheduler.services.job_views import JobView
from scheduler.services.reruns import WhichSpec
from scheduler.services.tasks import ListView, TaskView
from scheduler.services.views import Page, from_row, split_page
from scheduler.store.tasks import task_lists

router = APIRouter(prefix="/api", tags=["tasks"], dependencies=[READ])

FILE_BODY = {"content": {"application/octet-stream": {"schema": {"format": "binary"}}}}


@router.get("/jobs/{job_id}/tasks")
def list_tasks(
    job_id: str,
    db: Db,
    state: State | None = None,
    not_found: bool = False,
    limit: Limit = 100,
    cursor: Offset = 0,
) -> Page[TaskView]:
    """List a job's tasks in the order that they were given. `not_found` replaces `state`."""
    return tasks.list_for_job(db, job_id, state, limit, cursor, not_found=not_found)


@router.post("/jobs/{job_id}/tasks/retry", dependencies=[RATE_LIMITED_SUBMIT])
def retry_tasks(
    job_id: str, db: Db, caller: Submitter, spec: WhichSpec = WhichSpec.ORIGINAL
) -> JobView:
    """Queue an active job's failed tasks again.

    For a job that has ended, the answer is a new job with the tasks that failed or were cancelled,
    and that no retry has recovered. While such a job is active, the answer is that one.
    """
    return tasks.retry_failed(db, caller.role, job_id, spec)


@router.get("/lists")
def list_lists(db: Db, limit: Limit = 100, cursor: str = "") -> Page[ListView]:
    with db.read() as tx:
        found = task_lists.list_by_name(tx, after=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda each: each.name)
    return Page(results=[from_row(ListView, row, encoding=None) for row in page], next=next_cursor)


@router.put(
    "/lists/{name}", dependencies=[RATE_LIMITED_SUBMIT], openapi_extra={"requestBody": FILE_BODY}
)
async def save_list(
    name: Name,
    request: Request,
    db: Db,
    caller: Submitter,
    column: str = "",
    encoding: str = "",
    temporary: bool = False,
) -> ListView:
    """Save the body as a list. Jobs that use an earlier list of this name keep that one.

    The encoding of a text file is detected unless it is given. A temporary list is not listed, and
    is removed along with its jobs.
    """
    # The service checks again, but this saves reading a large upload only to refuse it.
    await run_in_threadpool(tasks.check_may_save_list, db, caller.role, name)
    with tempfile.TemporaryFile() as file:
        async for chunk in request.stream():
            await run_in_threadpool(file.write, chunk)
        file.seek(0)
        return await run_in_threadpool(
            tasks.save_list,
            db,
            caller.role,
            name,
            file,
            column=column,
            encoding=encoding,
            temporary=temporary,
        )


@router.delete("/lists/{name}", status_code=204, dependencies=[SUBMIT])
def remove_list(name: Name, db: Db) -> None:
    tasks.remove_list(db, name)
