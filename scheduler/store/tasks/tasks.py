"""A job's tasks and their counts. The caller holds the job's lock for every change."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, delete, exists, select, update

from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.lifecycle import TASK_TRANSITIONS, transition
from scheduler.policy.missing_code import explain_missing
from scheduler.policy.states import ACTIVE, State
from scheduler.policy.task_counts import TaskCounts, task_retry_delay
from scheduler.store import batches
from scheduler.store.alerts import alerts
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.database import Transaction
from scheduler.store.results import item_writes
from scheduler.store.tables import Job, TaskListEntry, TaskRow
from scheduler.store.tasks import task_lists, visits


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


def fail_try(tx: Transaction, job: Job, task: TaskRow, error: str, *, final: bool = False) -> None:
    """Queue a task for its next try, or fail it. Pass it to ``discard_tries`` afterwards."""
    task.tries, task.error = task.tries + 1, error
    delay = task_retry_delay(task.tries, final=final)
    set_state(tx, job, task, State.QUEUED if delay else State.FAILED)
    task.touched_at += delay or timedelta()


def discard_tries(tx: Transaction, job: Job, ended: Sequence[TaskRow]) -> None:
    """Delete the items of tries that did not succeed, and alert on the tasks that have failed."""
    item_writes.delete_units(tx, job, [task.unit for task in ended])
    failed = [task for task in ended if task.state == State.FAILED]
    visits.record(tx, job, [(task, None) for task in failed])
    # A caller sees the failure itself, a replay gets no pages, and someone is watching a retry.
    if failed and not (job.on_demand or job.replay_of or job.is_rerun):
        name, count = _alert_subject(job), job.task_counts.failed if job.task_counts else 1
        cause = f"{job.spider}, for {failed[-1].key[:80]}: {failed[-1].error}"
        if missing := explain_missing(failed[-1].error):
            cause = f"{cause.rstrip('.')}. {missing}"
        title = _alert_title(name, count)
        incident = Incident(AlertKind.TASKS_FAILED, name, title, cause, f"/jobs/{job.id}")
        alerts.report(tx, incident, times=len(failed))


def close_alert(tx: Transaction, job: Job) -> None:
    """Close the failed-tasks alert, if this job has succeeded with no failed task."""
    if job.task_counts and not job.task_counts.failed:
        alerts.close(tx, [AlertKind.TASKS_FAILED], _alert_subject(job))


def update_alert(tx: Transaction, job: Job, still_failed: int) -> None:
    """Follow a retry of a job's tasks in the alert, unless that is about another job by now."""
    alert = alerts.find_open(tx, AlertKind.TASKS_FAILED, name := _alert_subject(job))
    if alert is None or alert.page != f"/jobs/{job.id}":
        return
    if still_failed:
        alert.title = _alert_title(name, still_failed)
    else:
        alerts.close(tx, [alert.kind], name, f"A retry has recovered the failed tasks of {name}")


def succeeded_among(tx: Transaction, job: Job, keys: Collection[str]) -> Sequence[str]:
    positions = task_lists.positions_of(job.list_number, keys)
    query = select(TaskRow.key).where(in_job(job, State.SUCCEEDED), TaskRow.position.in_(positions))
    rowless = _without_row(job).where(TaskListEntry.position.in_(positions))
    return [*tx.scalars(query), *(entry.key for entry in tx.scalars(rowless))]


def delete_plain_successes(tx: Transaction, job: Job, first: int) -> int | None:
    """Delete a batch of an ended job's rows that say no more than that their task succeeded.

    Return the position to go on from. ``page`` gives these tasks from the job's list.
    """
    end = first + ROWS_PER_BATCH
    is_plain = (TaskRow.tries == 0, TaskRow.error == "", ~TaskRow.not_found)
    batch = (in_job(job, State.SUCCEEDED), TaskRow.position >= first, TaskRow.position < end)
    tx.connection().execute(delete(TaskRow).where(*batch, *is_plain))
    return end if end < job.next_task else None


def page_of_not_found(tx: Transaction, job: Job, *, first: int, limit: int) -> list[TaskRow]:
    query = select(TaskRow).where(
        in_job(job, State.SUCCEEDED), TaskRow.not_found, TaskRow.position >= first
    )
    return list(tx.scalars(query.order_by(TaskRow.position).limit(limit)))


def from_entry(tx: Transaction, job: Job, entry: TaskListEntry) -> TaskRow:
    """Build the row for a list entry, without storing it."""
    return TaskRow(
        job_number=job.number,
        position=entry.position,
        key=entry.key,
        data=entry.data,
        domain="",
        state=_waiting_state(job),
        turn=0,
        tries=0,
        crashes=0,
        error="",
        not_found=False,
        created_at=tx.now,
        touched_at=tx.now,
    )


def cancel_open(tx: Transaction, job: Job) -> None:
    """Cancel the open tasks of a job that has ended.

    Only a batch of the queued ones have their rows changed here. The rest count as cancelled from
    now on, and the retention loop changes their rows.
    """
    if job.task_counts and job.task_counts.open:
        _mark_cancelled(tx, job, in_job(job, State.RUNNING))
        cancel_some_queued(tx, job)
        left = job.task_counts
        update_counts(job, queued=-left.queued, running=-left.running, cancelled=left.open)


def cancel_some_queued(tx: Transaction, job: Job) -> int:
    batch = batches.first_rows(tx, TaskRow.position, in_job(job, State.QUEUED))
    return _mark_cancelled(tx, job, *batch)


def ended_jobs_with_queued(tx: Transaction) -> Sequence[Job]:
    numbers = select(TaskRow.job_number).where(TaskRow.state == State.QUEUED)
    return tx.scalars(select(Job).where(Job.number.in_(numbers), Job.state.not_in(ACTIVE))).all()


def requeue_failed(tx: Transaction, job: Job, first: int) -> int | None:
    """Queue a batch of the failed tasks, from position ``first`` on. Return the next position."""
    failed = select(TaskRow.position).where(in_job(job, State.FAILED), TaskRow.position >= first)
    positions = tx.scalars(failed.order_by(TaskRow.position).limit(ROWS_PER_BATCH)).all()
    if not positions:
        return None
    batch = (in_job(job, State.FAILED), TaskRow.position.between(first, positions[-1]))
    reset = {"state": State.QUEUED, "tries": 0, "crashes": 0, "touched_at": tx.now}
    tx.connection().execute(update(TaskRow).where(*batch).values(reset))
    update_counts(job, failed=-len(positions), queued=len(positions))
    return positions[-1] + 1


def page(
    tx: Transaction, job: Job, states: Sequence[State], *, first: int, limit: int
) -> list[TaskRow]:
    has_waiting = not states or _waiting_state(job) in states
    stored = {*(states or State)} - {State.QUEUED} | ({State.QUEUED} if has_waiting else set())
    if not stored:
        return []
    query = select(TaskRow).where(in_job(job, *sorted(stored)), TaskRow.position >= first)
    found = list(tx.scalars(query.order_by(TaskRow.position).limit(limit)))
    for task in found:
        if task.state == State.QUEUED and not job.state.active:  # see cancel_open
            tx.expunge(task)
            task.state, task.error = State.CANCELLED, _cancelled_with(job)
    if State.SUCCEEDED in stored and not job.state.active:
        found = _with_plain_successes(tx, job, found, first, limit)
    if has_waiting:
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


def _without_row(job: Job) -> Select[TaskListEntry]:
    """Select the list entries of the tasks that were claimed, and whose rows have been deleted."""
    has_row = exists().where(
        TaskRow.job_number == job.number, TaskRow.position == TaskListEntry.position
    )
    claimed = (TaskListEntry.list_number == job.list_number, TaskListEntry.position < job.next_task)
    return select(TaskListEntry).where(*claimed, ~has_row)


def _with_plain_successes(
    tx: Transaction, job: Job, rows: list[TaskRow], first: int, limit: int
) -> list[TaskRow]:
    end = rows[-1].position if len(rows) == limit else job.next_task
    query = _without_row(job).where(TaskListEntry.position.between(first, end))
    by_position = {task.position: task for task in rows}
    for entry in tx.scalars(query.order_by(TaskListEntry.position).limit(limit)):
        by_position[entry.position] = task = from_entry(tx, job, entry)
        task.state = State.SUCCEEDED
    return [by_position[position] for position in sorted(by_position)[:limit]]


def _waiting_state(job: Job) -> State:
    """The state of a task that no attempt has claimed."""
    return State.QUEUED if job.state.active else State.CANCELLED


def _mark_cancelled(tx: Transaction, job: Job, *conditions: ColumnElement[bool]) -> int:
    values = {"state": State.CANCELLED, "error": _cancelled_with(job), "touched_at": tx.now}
    tx.flush()
    return tx.connection().execute(update(TaskRow).where(*conditions).values(values)).rowcount


def _cancelled_with(job: Job) -> str:
    return f"Its job ended first. {job.message}"


def _alert_subject(job: Job) -> str:
    return job.schedule or f"job {job.id}"  # no schedule's name has a space


def _alert_title(subject: str, count: int) -> str:
    return f"{'A task' if count == 1 else f'{count:,} tasks'} of {subject} failed"
