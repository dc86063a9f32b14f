"""URLs sent to POST /crawl. Each becomes a task of a long-running job that serves them."""

import json
import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from crawlplatform.domains import domain_of
from crawlplatform.errors import ConflictError, NotFoundError, TooFastError
from scheduler.policy.check_specs import Checks
from scheduler.policy.placement import PAGE_LABEL
from scheduler.policy.specs import DEFAULT_PROJECT, JobSpec
from scheduler.policy.states import ACTIVE, State
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.tables import Job, LeaseRow, TaskRow
from scheduler.store.tasks import tasks

SPIDER = "page"
MAX_QUEUED = 100_000
ABOVE_ALL_IDS = "g"  # ids are hexadecimal, and the tasks of other jobs have none
# The serving job is replaced at this age, because a job that never ended could never expire.
MAX_JOB_AGE = timedelta(days=1)


def submit(tx: Transaction, url: str, options: dict[str, Any], *, workers: int) -> TaskRow:
    job = _serving_job(tx, workers)
    if job.task_counts and job.task_counts.queued >= MAX_QUEUED:
        raise TooFastError(f"{MAX_QUEUED:,} URLs are waiting already; send this one later")
    task = TaskRow(
        job_number=job.number,
        position=job.next_task,
        id=f"{int(tx.now.timestamp() * 1e6):014x}{secrets.token_hex(5)}",
        key=url,
        data=json.dumps(options),
        domain=domain_of(url),
        state=State.QUEUED,
        error="",
        created_at=tx.now,
        touched_at=tx.now,
    )
    tx.add(task)
    job.next_task += 1
    tasks.update_counts(job, queued=1)
    return task


def get(tx: Transaction, task_id: str) -> TaskRow:
    if (task := tx.find(TaskRow, TaskRow.id == task_id)) is None:
        raise NotFoundError(f"there is no crawl {task_id[:80]!r}; GET /crawls lists them")
    return task


def cancel(tx: Transaction, task_id: str, *, keep: bool = False) -> TaskRow:
    job = tx.lock(Job, Job.number == get(tx, task_id).job_number)
    task = tx.lock(TaskRow, TaskRow.id == task_id)
    if job is None or task is None:
        raise NotFoundError(f"the crawl {task_id} has just been removed")
    if not (task.state.active and job.state.active):
        state = State.CANCELLED if task.state.active else task.state
        raise ConflictError(f"the crawl {task_id} has already ended: it is {state}")
    was_queued = task.state == State.QUEUED
    tasks.set_state(tx, job, task, State.CANCELLED)
    tasks.discard_tries(tx, job, [task])
    task.error = ""
    if was_queued and not keep:
        tasks.update_counts(job, cancelled=-1)
        tx.delete(task)
    return task


def list_newest(
    tx: Transaction, state: State | None, *, before: str, limit: int
) -> Sequence[TaskRow]:
    query = select(TaskRow).where(
        TaskRow.id < (before or ABOVE_ALL_IDS), *([TaskRow.state == state] if state else [])
    )
    return tx.scalars(query.order_by(TaskRow.id.desc()).limit(limit)).all()


def _serving_job(tx: Transaction, workers: int) -> Job:
    tx.lock(LeaseRow, LeaseRow.name == "pages")
    release = releases.get_with_spider(tx, DEFAULT_PROJECT, SPIDER)
    job = tx.lock(
        Job,
        Job.state.in_(ACTIVE),
        Job.on_demand.is_(True),
        Job.drained.is_(False),
        Unindexed(Job.release_id) == release.id,
        Job.created_at > tx.now - MAX_JOB_AGE,
    )
    if job is None:
        spec = JobSpec(
            spider=SPIDER,
            labels=[PAGE_LABEL],
            priority=1000,
            batch_size=32,
            retries=5,
            checks=Checks(min_items=0),
        )
        job = jobs.submit(tx, spec)
        job.spec = spec.model_copy(update={"workers": workers})
        job.on_demand, job.workers = True, workers
    return job
