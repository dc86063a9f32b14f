"""/api/jobs/{id}/tasks"""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.errors import ConflictError
from crawlplatform.task_files.entries import Entry
from scheduler.api.dependencies import NEW_WORK, READ, Db, Submitter
from scheduler.api.job_views import JobView, view_job
from scheduler.api.jobs import Offset
from scheduler.api.paging import Limit, Page, split
from scheduler.api.spec_validation import admit_again
from scheduler.policy.states import State
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.tables import Job, TaskRow
from scheduler.store.tasks import task_lists, tasks

router = APIRouter(prefix="/api/jobs", tags=["tasks"], dependencies=[READ])

UNDONE = (State.FAILED, State.CANCELLED)


class TaskView(BaseModel):
    key: str
    data: dict[str, Any]
    state: State
    tries: int
    """Those that have ended."""
    error: str | None
    """Why its last try failed or, if it has succeeded, what it lacks."""


@router.get("/{job_id}/tasks")
def list_tasks(
    job_id: str, db: Db, state: State | None = None, limit: Limit = 100, cursor: Offset = 0
) -> Page[TaskView]:
    """In the order in which they were given."""
    with db.read() as tx:
        job, states = jobs.get(tx, job_id), [state] if state else []
        found = tasks.page(tx, job, states, first=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda task: task.position + 1)
    return Page(results=list(map(_view, page)), next=following)


@router.post("/{job_id}/tasks/retry", dependencies=[NEW_WORK])
def retry_tasks(job_id: str, db: Db, caller: Submitter) -> JobView:
    """An active job queues its failed tasks again. For a finished one, the answer is a new job
    with those that failed or were cancelled."""
    with db.write() as tx:
        job = jobs.get(tx, job_id, lock=True)
        admit_again(tx, job, caller.role)
        if (
            job.on_demand
            or job.expired
            or not (job.task_counts and job.task_counts.failed + job.task_counts.cancelled)
        ):
            raise ConflictError(f"job {job.id} has no failed task to retry")
        if job.replay_of:
            raise ConflictError(
                f"job {job.id} is a replay; retry the tasks of {job.replay_of} to fetch them"
            )
        if job.state.active and job.drained:
            raise ConflictError(f"job {job.id} is stopping; ask again once it has ended")
        if job.state.active:
            tasks.requeue_failed(tx, job)
            return view_job(tx, job)
    undone = task_lists.save(
        db.write, f"retry-{secrets.token_hex(8)}", _undone(db, job), temporary=True
    )
    with db.write() as tx:
        retry = jobs.submit(tx, job.spec.model_copy(update={"tasks": undone.name}))
        tasks.close_alert(tx, job, retried=True)
        return view_job(tx, retry)


def _undone(db: Database, job: Job) -> Iterator[Entry]:
    first = 0
    while True:
        with db.read() as tx:
            found = tasks.page(tx, job, UNDONE, first=first, limit=1000)
        if not found:
            return
        yield from ((task.key, json.loads(task.data)) for task in found)
        first = found[-1].position + 1


def _view(task: TaskRow) -> TaskView:
    return TaskView(
        key=task.key,
        data=json.loads(task.data),
        state=task.state,
        tries=task.tries + (task.state == State.SUCCEEDED),
        error=task.error or None,
    )
