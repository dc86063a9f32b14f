"""A job's tasks and their counts. The caller holds the job's lock for every change."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, select, update

from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.lifecycle import TASK_TRANSITIONS, transition
from scheduler.policy.missing_code import explain_missing
from scheduler.policy.states import ACTIVE, State
from scheduler.policy.task_counts import TaskCounts, task_retry_delay
from scheduler.store.alerts import alerts
from scheduler.store.database import Transaction
from scheduler.store.results import items
from scheduler.store.tables import Job, TaskListEntry, TaskRow
from scheduler.store.tasks import task_lists


def in_job(job: Job, *states: State) -> ColumnElement[bool]:
    return (TaskRow.job_number == job.number) & TaskRow.state.in_(states or list(State))


def update_counts(job: Job, **by: int) -> None:
    job.task_counts = (job.task_counts or TaskCounts()).changed(**by)
    job.attempts_wanted = job.task_counts.attempts_wanted(job.workers, job.spec.batch_size)
    if job.on_demand:  # or a job whose only task was cancelled would never end
        job.attempts_wanted = max(job.attempts_wanted, 1)


def set_state(tx: Transaction, job: Job, task: TaskRow, state: State) -> None:
    update_counts(job, **{task.state.value: -1, state.value: 1})
    task.state, task.touched_at = transition(TASK_TRANSITIONS, task.state, state), tx.now


def discard_try(tx: Transaction, job: Job, task: TaskRow, state: State) -> None:
    """End a try and delete its items, since only a task that has succeeded has items."""
    set_state(tx, job, task, state)
    items.delete_unit(tx, job, task.unit)


def fail_try(tx: Transaction, job: Job, task: TaskRow, error: str, *, final: bool = False) -> None:
    task.tries, task.error = task.tries + 1, error
    if delay := task_retry_delay(task.tries, final=final):
        discard_try(tx, job, task, State.QUEUED)
        task.touched_at = tx.now + delay
        return
    discard_try(tx, job, task, State.FAILED)
    if not (job.on_demand or job.replay_of):  # the caller sees it; a replay fetches nothing
        name, count = _alert_subject(job), job.task_counts.failed if job.task_counts else 1
        title = f"{'A task' if count == 1 else f'{count:,} tasks'} of {name} failed"
        cause = f"{job.spider}, for {task.key[:80]}: {error}"
        if missing := explain_missing(error):
            cause = f"{cause.rstrip('.')}. {missing}"
        alerts.report(tx, Incident(AlertKind.TASKS_FAILED, name, title, cause, f"/jobs/{job.id}"))


def close_alert(tx: Transaction, job: Job, *, retried: bool = False) -> None:
    """Close the failed-tasks alert of a job that has succeeded, or whose tasks are retried."""
    name = _alert_subject(job)
    if retried:
        alerts.close(
            tx, [AlertKind.TASKS_FAILED], name, f"The failed tasks of {name} are being retried"
        )
    elif job.task_counts and not job.task_counts.failed:
        alerts.close(tx, [AlertKind.TASKS_FAILED], name)


def from_entry(tx: Transaction, job: Job, entry: TaskListEntry) -> TaskRow:
    """Build the row for a list entry, without storing it."""
    return TaskRow(
        job_number=job.number,
        position=entry.position,
        key=entry.key,
        data=entry.data,
        domain="",
        state=State.QUEUED if job.state.active else State.CANCELLED,
        turn=0,
        tries=0,
        crashes=0,
        error="",
        created_at=tx.now,
        touched_at=tx.now,
    )


def cancel_open(tx: Transaction, job: Job) -> None:
    """Cancel the open tasks of a job that has ended."""
    if job.task_counts and job.task_counts.open:
        cancelled = {"state": State.CANCELLED, "error": f"Its job ended first. {job.message}"}
        tx.execute(
            update(TaskRow).where(in_job(job, *ACTIVE)).values(**cancelled, touched_at=tx.now)
        )
        left = job.task_counts
        update_counts(job, queued=-left.queued, running=-left.running, cancelled=left.open)


def requeue_failed(tx: Transaction, job: Job) -> int:
    reset = {"state": State.QUEUED, "tries": 0, "crashes": 0, "touched_at": tx.now}
    count = (
        tx.connection()
        .execute(update(TaskRow).where(in_job(job, State.FAILED)).values(reset))
        .rowcount
    )
    update_counts(job, failed=-count, queued=count)
    return count


def page(
    tx: Transaction, job: Job, states: Sequence[State], *, first: int, limit: int
) -> list[TaskRow]:
    query = select(TaskRow).where(in_job(job, *states), TaskRow.position >= first)
    found = list(tx.scalars(query.order_by(TaskRow.position).limit(limit)))
    if not states or (State.QUEUED if job.state.active else State.CANCELLED) in states:
        unclaimed = task_lists.entries(
            tx, job.list_number, max(first, job.next_task), limit - len(found)
        )
        found += (from_entry(tx, job, entry) for entry in unclaimed)
    return found


def example_error(tx: Transaction, job: Job, state: State) -> str:
    query = (
        select(TaskRow).where(in_job(job, state), TaskRow.error != "").order_by(TaskRow.position)
    )
    task = tx.scalar(query.limit(1))
    return f"for {task.key[:80]}, {task.error.rstrip('.')}" if task else ""


def _alert_subject(job: Job) -> str:
    return job.schedule or f"job {job.id}"  # no schedule's name has a space
