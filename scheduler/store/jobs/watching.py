"""What log followers and idle workers wait for, read for many jobs at once."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select

from scheduler.store.database import Transaction
from scheduler.store.tables import Job


@dataclass(frozen=True)
class JobActivity:
    is_active: bool
    log_size: int
    queued_tasks: int | None
    """None if the job has no tasks."""


def read_activity(tx: Transaction, job_ids: Collection[str]) -> dict[str, JobActivity]:
    query = select(Job.id, Job.state, Job.log_size, Job.task_counts).where(Job.id.in_(job_ids))
    return {
        job_id: JobActivity(state.active, log_size, task_counts.queued if task_counts else None)
        for job_id, state, log_size, task_counts in tx.execute(query)
    }
