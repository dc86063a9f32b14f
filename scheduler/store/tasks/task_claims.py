"""Hands tasks to attempts and takes them back. The caller has locked the job and the attempt."""

import json
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import ColumnElement, select

from crawlplatform.protocol import TaskAssignment, TaskExchange, TaskReply, TaskResult
from scheduler.policy.states import ACTIVE, State
from scheduler.policy.task_counts import ISOLATE_AFTER, after_crash
from scheduler.store import batches
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.results import item_writes, unit_outcomes
from scheduler.store.tables import Attempt, Job, TaskRow
from scheduler.store.tasks import task_lists, tasks, visits

RENEWALS_PER_TIMEOUT = 10


def exchange(
    tx: Transaction, job: Job, attempt: Attempt, message: TaskExchange, timeout: timedelta
) -> TaskReply:
    held = {task.position: task for task in _held(tx, job, attempt)}
    current = _current_results(tx, job, message.results, held)
    item_writes.replace(tx, job, [each.unit for each in current])
    visits.note_items(tx, job, [(held[each.position], each.unit) for each in current])
    ended = (each for each in current if each.unit.last and each.position in held)
    _record_results(tx, job, attempt, [(held.pop(each.position), each) for each in ended])
    if message.leaving:
        # Otherwise its exit decides, since a task may be why it leaves.
        if attempt.units and not trim_held(tx, job, attempt):
            release(tx, job, attempt)
        return TaskReply()
    for task in filter(None, map(held.get, message.moving)):
        if tx.now - task.touched_at > timeout / RENEWALS_PER_TIMEOUT:
            task.touched_at = tx.now
    lost_in_transit = [held[position] for position in sorted(held.keys() - message.holding)]
    claimed = lost_in_transit or _claim(tx, job, attempt, message)
    return TaskReply(
        orders=list(map(_order, claimed)),
        withdrawn=sorted(set(message.holding) - held.keys()),
        queued=job.task_counts.queued if job.task_counts else 0,
        superseded=job.on_demand and _has_successor(tx, job),
    )


def trim_held(tx: Transaction, job: Job, attempt: Attempt) -> bool:
    """Prepare to take an attempt's tasks back. Repeat this until it returns False."""
    return _trim(tx, job, _held(tx, job, attempt))


def trim_failed(tx: Transaction, job: Job, attempt: Attempt, message: TaskExchange) -> bool:
    """Prepare for an exchange in which tasks fail. Repeat this until it returns False."""
    # Only a failed task has to be trimmed, or a site that has sent parts and may yet be failed.
    ended = [each for each in message.results if each.unit.last]
    if not any(each.unit.outcome.is_failure or each.unit.first for each in ended):
        return False
    held = {task.position: task for task in _held(tx, job, attempt)}
    units = (each.unit for each in _current_results(tx, job, ended, held))
    return bool(item_writes.trim_units(tx, job, [u.id for u in units if u.outcome.is_failure]))


def release(tx: Transaction, job: Job, attempt: Attempt) -> None:
    held = _held(tx, job, attempt)
    for task in held:
        tasks.set_state(tx, job, task, State.QUEUED)
    tasks.discard_tries(tx, job, held)


def release_after_crash(tx: Transaction, job: Job, attempt: Attempt, why: str) -> None:
    """Take back the tasks of an attempt that crashed, and count the crash against them."""
    _count_crash(tx, job, _held(tx, job, attempt), why)


def attempts_with_overdue(tx: Transaction, timeout: timedelta) -> list[str]:
    overdue = (TaskRow.state == State.RUNNING, TaskRow.touched_at < tx.now - timeout)
    return [id_ for id_ in tx.scalars(select(TaskRow.attempt_id).where(*overdue).distinct()) if id_]


def release_overdue(
    tx: Transaction, job: Job, attempt: Attempt, timeout: timedelta, why: str
) -> bool:
    overdue = _held(tx, job, attempt, TaskRow.touched_at < tx.now - timeout)
    if _trim(tx, job, overdue):
        return True
    # If the whole process hangs, the others are about to be overdue too, and may be the cause.
    _count_crash(tx, job, overdue, why, others=len(_held(tx, job, attempt)) - len(overdue))
    return bool(overdue)


def _count_crash(
    tx: Transaction, job: Job, held: Sequence[TaskRow], why: str, others: int = 0
) -> None:
    for task in held:
        task.crashes, costs_a_try = after_crash(task.crashes, alone=len(held) + others == 1)
        if costs_a_try:
            tasks.fail_try(tx, job, task, why)
            task.touched_at = tx.now
        else:
            tasks.set_state(tx, job, task, State.QUEUED)
    tasks.discard_tries(tx, job, held)


def _trim(tx: Transaction, job: Job, held: Sequence[TaskRow]) -> bool:
    trimmed = item_writes.trim_units(tx, job, [task.unit for task in held])
    for task in held:
        # If the attempt lives after all, its result is ignored, and it is sent the task again.
        task.turn += task.unit in trimmed
    return bool(trimmed)


def _held(tx: Transaction, job: Job, attempt: Attempt, *more: ColumnElement[bool]) -> list[TaskRow]:
    query = select(TaskRow).where(
        tasks.in_job(job, State.RUNNING), TaskRow.attempt_id == attempt.id, *more
    )
    return list(tx.scalars(query))


def _has_successor(tx: Transaction, job: Job) -> bool:
    newer = (Job.state.in_(ACTIVE), Job.on_demand.is_(True), Job.number > job.number)
    return tx.find(Job, *newer) is not None


def _current_results(
    tx: Transaction, job: Job, results: Sequence[TaskResult], held: dict[int, TaskRow]
) -> list[TaskResult]:
    current = (each for each in results if _is_current(each, held.get(each.position)))
    return visits.with_failed_sites(tx, job, [(held[each.position], each) for each in current])


def _is_current(result: TaskResult, task: TaskRow | None) -> bool:
    return task is not None and (result.turn, result.unit.id) == (task.turn, task.unit)


def _record_results(
    tx: Transaction, job: Job, attempt: Attempt, results: Sequence[tuple[TaskRow, TaskResult]]
) -> None:
    failed, losses, succeeded = [], [], []
    for task, result in results:
        attempt.units, job.crashes = attempt.units + 1, 0
        if result.unit.outcome.is_failure:
            final = result.final or job.on_demand or job.replay_of is not None
            tasks.fail_try(tx, job, task, result.unit.cause, final=final)
            failed.append(task)
        else:
            tasks.set_state(tx, job, task, State.SUCCEEDED)
            task.error, task.not_found = result.unit.cause, result.not_found
            tasks.update_counts(job, partial=bool(task.error), not_found=task.not_found)
            losses += result.losses
            succeeded.append((task, result.pages))
    visits.record(tx, job, succeeded)
    tasks.discard_tries(tx, job, failed)
    if losses:
        unit_outcomes.save(tx, job, losses)


def _claim(tx: Transaction, job: Job, attempt: Attempt, message: TaskExchange) -> list[TaskRow]:
    if not message.want or attempt.stop_requested_at or job.drained:
        return []
    due = (
        tasks.in_job(job, State.QUEUED),
        Unindexed(TaskRow.touched_at) <= tx.now,
        TaskRow.domain.not_in(message.avoid),
    )
    query = select(TaskRow).where(*due).order_by(TaskRow.position).with_for_update(skip_locked=True)
    suspected = TaskRow.crashes >= ISOLATE_AFTER
    # Suspects are sought only among the next tasks, since a million may have been queued again.
    upcoming = batches.first_rows(tx, TaskRow.position, *due)
    suspects = query.where(suspected, *upcoming).limit(1)
    if not message.has_suspect and (suspect := tx.scalar(suspects)):
        # A suspect must run alone. A busy attempt gets no tasks, so that it becomes free for it.
        found = [suspect] if message.idle else []
    else:
        found = list(tx.scalars(query.where(~suspected).limit(message.want)))
        fresh = task_lists.entries(tx, job.list_number, job.next_task, message.want - len(found))
        found += (tasks.from_entry(tx, job, entry) for entry in fresh)
        job.next_task += len(fresh)
    for task in found:
        tasks.set_state(tx, job, task, State.RUNNING)
        task.attempt_id, task.turn = attempt.id, task.turn + 1
    tx.add_all(found)
    attempt.took_tasks |= bool(found)
    return found


def _order(task: TaskRow) -> TaskAssignment:
    return TaskAssignment(
        position=task.position,
        key=task.key,
        data=json.loads(task.data),
        domain=task.domain,
        turn=task.turn,
        suspect=task.crashes >= ISOLATE_AFTER,
    )
