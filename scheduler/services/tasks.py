"""A job's tasks, and the saved lists that they come from."""

import json
import re
import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, ForbiddenError
from crawlplatform.protocol import Role
from crawlplatform.task_files.entries import TaskEntry, read_tasks
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import State
from scheduler.policy.units import show_count
from scheduler.services import reruns
from scheduler.services.job_views import JobView, view_job
from scheduler.services.reruns import WhichSpec
from scheduler.services.views import Page, from_row, split_page
from scheduler.store import batches
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs, task_retries
from scheduler.store.schedules import schedules
from scheduler.store.tables import Job, TaskRow
from scheduler.store.tasks import task_lists, task_states, tasks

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
    not_found: bool
    """It succeeded with no page, because the site answered 404 or 410."""
    recovered_by: str | None
    """For a task that did not succeed, the id of the retry in which it has succeeded since."""


class FailingTask(BaseModel):
    key: str
    since: datetime
    """The time of the first of the jobs in a row in which it has failed."""
    error: str
    succeeded_at: datetime | None
    job: str | None
    """The last job in which it failed, unless that has expired."""


class FailingTasks(Page[FailingTask]):
    total: int


class ListView(BaseModel):
    name: str
    size: int
    duplicates: int
    """The number of rows that were dropped because an earlier row has the same key."""
    encoding: str | None = None
    """The encoding that a text file was read in. Only the reply to saving the list has it."""

    @property
    def summary(self) -> str:
        dropped = show_count(self.duplicates, "duplicate")
        duplicates = f", without {dropped}" if self.duplicates else ""
        encoding = f" Its encoding was {self.encoding}." if self.encoding else ""
        return f"The file had {show_count(self.size, 'task')}{duplicates}.{encoding}"


def list_for_job(
    db: Database,
    job_id: str,
    state: State | None,
    limit: int,
    cursor: int,
    *,
    not_found: bool = False,
) -> Page[TaskView]:
    with db.read() as tx:
        job, states = jobs.get(tx, job_id), [state] if state else []
        if not_found:
            found = tasks.page_of_not_found(tx, job, first=cursor, limit=limit + 1)
        else:
            found = tasks.page(tx, job, states, first=cursor, limit=limit + 1)
        page, next_cursor = split_page(found, limit, lambda task: task.position + 1)
        unfinished = [task.key for task in page if task.state in UNFINISHED]
        recovered = task_retries.recovered_by(tx, job, unfinished)
    return Page(results=[_view(task, recovered.get(task.key)) for task in page], next=next_cursor)


def list_failing(db: Database, schedule: str, limit: int, cursor: int = 0) -> FailingTasks:
    with db.read() as tx:
        found = schedules.get(tx, schedule)
        rows = task_states.failing(tx, found, offset=cursor, limit=limit)
        total = task_states.count_failing(tx, found)
        ids = {n: job.id for n, job in jobs.by_number(tx, {s.job_number for _, s in rows}).items()}
    results = [
        from_row(
            FailingTask, state, key=key, since=state.failing_since, job=ids.get(state.job_number)
        )
        for key, state in rows
    ]
    end = cursor + len(rows)
    return FailingTasks(results=results, next=str(end) if end < total else None, total=total)


def retry_failed(
    db: Database, role: Role, job_id: str, which: WhichSpec = WhichSpec.ORIGINAL
) -> JobView:
    """Queue an active job's failed tasks again, or give an ended job's to a new job.

    A task that a retry has recovered, or that an active one has, is not fetched again.
    """
    with db.write() as tx:
        job = jobs.get(tx, job_id, lock=True)
        spec = _spec_for_retry(tx, job, role, which)
        first = task_retries.first_job(tx, job)
        source = job if job.state.active else task_retries.latest(tx, first)
        if source.state.active and source is not job:
            return view_job(tx, source)
        _require_tasks_to_retry(job, source)
        position = tasks.requeue_failed(tx, job, 0) if job.state.active else None
    if job.state.active:
        return _requeue_rest(db, job_id, position)
    name = f"retry-{secrets.token_hex(8)}"
    task_lists.save(db.write, name, _unfinished_tasks(db, source), temporary=True)
    with db.write() as tx:
        first = jobs.get(tx, first.id, lock=True)
        if (latest := task_retries.latest(tx, first)).id != source.id:  # another call came first
            return view_job(tx, latest)
        retry = task_retries.submit(tx, first, spec, name)
        if which == WhichSpec.ORIGINAL:
            reruns.warn_if_outdated(retry, _changes_since(tx, job))
        return view_job(tx, retry)


def changes_for_retry(db: Database, job_id: str) -> list[str]:
    """Say how the schedule has changed since the job ran. An active job keeps its spec."""
    with db.read() as tx:
        job = jobs.get(tx, job_id)
        return [] if job.state.active else _changes_since(tx, job)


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


def _live_job(tx: Transaction, job: Job) -> Job:
    """Return the job that first crawled these tasks."""
    first = jobs.get(tx, job.tasks_of) if job.tasks_of else job
    return (tx.find(Job, Job.id == first.replay_of) if job.tasks_of else None) or first


def _changes_since(tx: Transaction, job: Job) -> list[str]:
    return reruns.changes_since(tx, _live_job(tx, job), keeps_tasks=True)


def _spec_for_retry(tx: Transaction, job: Job, role: Role, which: WhichSpec) -> JobSpec:
    live = _live_job(tx, job)
    spec = live.spec
    if which == WhichSpec.PRESENT:
        spec = reruns.present_spec(tx, live).model_copy(update={"tasks": spec.tasks})
    reruns.check_rerun(tx, Job(spec=spec, schedule=live.schedule, replay_of=live.replay_of), role)
    return spec


def _require_tasks_to_retry(job: Job, source: Job) -> None:
    if source.on_demand or source.expired or not source.has_unfinished_tasks:
        recovered = "" if source is job else f"; job {source.id} has recovered the last of them"
        raise ConflictError(f"job {job.id} has no failed task to retry{recovered}")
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


def _view(task: TaskRow, recovered_by: str | None) -> TaskView:
    return TaskView(
        key=task.key,
        data=json.loads(task.data),
        state=task.state,
        tries=task.tries + (task.state == State.SUCCEEDED),
        error=task.error or None,
        not_found=task.not_found,
        recovered_by=recovered_by,
    )
