"""A job's tasks, and the saved lists that they come from."""

import json
import re
import secrets
from collections.abc import Iterator
from typing import IO, Any

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, ForbiddenError
from crawlplatform.protocol import Role
from crawlplatform.task_files.entries import TaskEntry, read_tasks
from scheduler.policy.states import State
from scheduler.services.job_views import JobView, view_job
from scheduler.services.spec_checks import check_rerun
from scheduler.services.views import Page, from_row, split_page
from scheduler.store import batches
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.schedules import schedules
from scheduler.store.tables import Job, TaskRow
from scheduler.store.tasks import task_lists, tasks

UNFINISHED = (State.FAILED, State.CANCELLED)
# The names of the lists that the scheduler makes for inline tasks and for retried ones.
GENERATED_LIST_NAME = re.compile(r"given-[0-9a-f]{32}|retry-[0-9a-f]{16}")


class TaskView(BaseModel):
    key: str
    data: dict[str, Any]
    state: State
    tries: int
    """The number of tries that have ended."""
    error: str | None
    """Why its last try failed or, if it succeeded, what is missing from it."""


class ListView(BaseModel):
    name: str
    size: int
    duplicates: int
    """The number of rows that were dropped because an earlier row has the same key."""
    encoding: str | None = None
    """The encoding that a text file was read in. Only the reply to saving the list has it."""


def list_for_job(
    db: Database, job_id: str, state: State | None, limit: int, cursor: int
) -> Page[TaskView]:
    with db.read() as tx:
        job, states = jobs.get(tx, job_id), [state] if state else []
        found = tasks.page(tx, job, states, first=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda task: task.position + 1)
    return Page(results=list(map(_view, page)), next=next_cursor)


def retry_failed(db: Database, role: Role, job_id: str) -> JobView:
    """Queue an active job's failed tasks again, or give an ended job's to a new job."""
    with db.write() as tx:
        job = jobs.get(tx, job_id, lock=True)
        check_rerun(tx, job, role)
        _require_tasks_to_retry(job)
        position = tasks.requeue_failed(tx, job, 0) if job.state.active else None
    if job.state.active:
        return _requeue_rest(db, job_id, position)
    name = f"retry-{secrets.token_hex(8)}"
    task_lists.save(db.write, name, _unfinished_tasks(db, job), temporary=True)
    with db.write() as tx:
        retry = jobs.submit(tx, job.spec.model_copy(update={"tasks": name}))
        tasks.close_alert(tx, job, retried=True)
        return view_job(tx, retry)


def check_may_save_list(db: Database, role: Role, name: str) -> None:
    """Keep a submit token from choosing the input of an admin's job, which may have secrets."""
    if role == Role.ADMIN:
        return
    if users := _schedules_using(db, name):
        raise ForbiddenError(f"the schedule {users[0]} has this list, so it needs an admin token")
    if GENERATED_LIST_NAME.fullmatch(name):
        raise ForbiddenError(
            "name: it is reserved for the scheduler; use another, or an admin token"
        )


def save_list(
    db: Database,
    role: Role,
    name: str,
    file: IO[bytes],
    *,
    column: str,
    encoding: str,
    temporary: bool,
) -> ListView:
    check_may_save_list(db, role, name)
    task_file = read_tasks(file, column, encoding)
    saved = task_lists.save(db.write, name, task_file.entries, temporary=temporary)
    return from_row(ListView, saved, encoding=task_file.encoding)


def remove_list(db: Database, name: str) -> None:
    if users := _schedules_using(db, name):
        raise ConflictError(f"the schedule {users[0]} has this list; change that first")
    with db.write() as tx:
        task_lists.get(tx, name).name = None


def _require_tasks_to_retry(job: Job) -> None:
    counts = job.task_counts
    if job.on_demand or job.expired or not (counts and counts.failed + counts.cancelled):
        raise ConflictError(f"job {job.id} has no failed task to retry")
    if job.replay_of:
        raise ConflictError(
            f"job {job.id} is a replay; retry the tasks of {job.replay_of} to fetch them"
        )
    if job.state.active and job.drained:
        raise ConflictError(f"job {job.id} is stopping; ask again once it has ended")


def _requeue_rest(db: Database, job_id: str, position: int | None) -> JobView:
    """Go through the tasks once, so that one that fails again meanwhile is not queued twice."""
    while True:
        batches.pause()
        with db.write() as tx:
            job = jobs.get(tx, job_id, lock=True)
            if position is None or job.drained or not job.state.active:
                return view_job(tx, job)
            position = tasks.requeue_failed(tx, job, position)


def _unfinished_tasks(db: Database, job: Job) -> Iterator[TaskEntry]:
    first = 0
    while True:
        with db.read() as tx:
            found = tasks.page(tx, job, UNFINISHED, first=first, limit=1000)
        if not found:
            return
        yield from ((task.key, json.loads(task.data)) for task in found)
        first = found[-1].position + 1


def _schedules_using(db: Database, name: str) -> list[str]:
    with db.read() as tx:
        return [
            each.name
            for each in schedules.list_by_name(tx)
            if each.spec.tasks and task_lists.name_of(each.spec.tasks) == name
        ]


def _view(task: TaskRow) -> TaskView:
    return TaskView(
        key=task.key,
        data=json.loads(task.data),
        state=task.state,
        tries=task.tries + (task.state == State.SUCCEEDED),
        error=task.error or None,
    )
