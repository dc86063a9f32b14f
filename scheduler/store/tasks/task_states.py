"""Lists the tasks of a schedule that are failing, and deletes what is known of forgotten ones."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Select, delete, func, select

from scheduler.store import batches
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.tables import (
    Job,
    Schedule,
    TaskKey,
    TaskList,
    TaskListEntry,
    TaskState,
    TaskVisit,
)
from scheduler.store.tasks import task_lists


def failing(
    tx: Transaction, schedule: Schedule, *, offset: int, limit: int
) -> Sequence[tuple[str, TaskState]]:
    """Return keys and states, starting with the task that has been failing longest."""
    query = _failing(schedule).order_by(TaskState.failing_since, TaskListEntry.position)
    return [(key, state) for key, state in tx.execute(query.offset(offset).limit(limit))]


def count_failing(tx: Transaction, schedule: Schedule) -> int:
    return tx.scalar(_failing(schedule).with_only_columns(func.count())) or 0


def expire_states(tx: Transaction, cutoff: datetime) -> int:
    """Forget the tasks last visited before ``cutoff``. A series' keys go with its last task."""
    old = select(TaskState.task, TaskState.series).where(TaskState.visited_at < cutoff)
    if not (rows := tx.execute(old.limit(ROWS_PER_BATCH)).all()):
        return 0
    name = rows[0].series
    is_in_use = tx.find(TaskState, TaskState.series == name, TaskState.visited_at >= cutoff)
    if not is_in_use and (
        count := batches.delete_some(tx, TaskKey.item_key, TaskKey.series == name)
    ):
        return count
    expired = TaskState.task.in_([row.task for row in rows if row.series == name])
    return tx.connection().execute(delete(TaskState).where(expired)).rowcount


def expire_visits(tx: Transaction) -> int:
    """Delete a batch of the visits of a job that is older than all jobs that are kept."""
    oldest = tx.scalar(select(func.min(TaskVisit.job_number)))
    if oldest is None or tx.find(Job, Job.number <= oldest):
        return 0
    return batches.delete_some(tx, TaskVisit.task, TaskVisit.job_number == oldest)


def _failing(schedule: Schedule) -> Select[str, TaskState]:
    """A task that is no longer in the schedule's list is left out."""
    own_list = select(TaskList.number).filter_by(name=task_lists.name_of(schedule.spec.tasks or ""))
    is_listed = (TaskListEntry.list_number == own_list.scalar_subquery()) & (
        TaskListEntry.digest == TaskState.key_digest
    )
    query = select(TaskListEntry.key, TaskState).join_from(TaskState, TaskListEntry, is_listed)
    return query.where(
        TaskState.series == series.for_schedule(schedule.name), TaskState.failing_since.is_not(None)
    )
