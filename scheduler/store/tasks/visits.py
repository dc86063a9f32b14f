"""Records what a job gets of each task, as the results arrive. The caller has locked the job."""

import json
from collections.abc import Sequence
from datetime import timedelta
from hashlib import blake2b

from sqlalchemy import bindparam, delete, insert, literal, select

from crawlplatform.protocol import TaskResult, WorkUnit
from scheduler.policy import fields, site_failures
from scheduler.policy.changes import without_volatile
from scheduler.policy.revisits import Visits
from scheduler.policy.states import Completeness, State, TaskScope
from scheduler.store.cluster import replicas
from scheduler.store.columns import insert_new
from scheduler.store.database import Transaction
from scheduler.store.tables import Item, Job, TaskKey, TaskRow, TaskState, TaskVisit
from scheduler.store.tasks.task_lists import digest_of

HASH_RANGE = 2**62


def number_of(series: str, key: str) -> int:
    return _hash(f"{series}\n{key}")


def begin(tx: Transaction, job: Job) -> None:
    """Decide whether a job that is starting records its visits."""
    is_repeated = job.schedule or job.tasks_of or job.spec.key or job.spec.revisit
    if job.task_counts and is_repeated and not job.is_verification:
        scope = TaskScope.SOME if job.spec.revisit or job.tasks_of else TaskScope.ALL
        job.task_scope = scope if replicas.all_have(tx, "0.2.0") else None


def end(tx: Transaction, job: Job) -> None:
    has_cancelled = job.task_counts and job.task_counts.cancelled
    # A scheduler of 0.1.0 may have stored a failure without recording it.
    if job.task_scope == TaskScope.ALL and (has_cancelled or not replicas.all_have(tx, "0.2.0")):
        job.task_scope = TaskScope.UNSURE


def with_failed_sites(
    tx: Transaction, job: Job, results: Sequence[tuple[TaskRow, TaskResult]]
) -> list[TaskResult]:
    """Return the results, with a failure for each visit that ``site_failures`` rejects."""
    if not job.spec.is_site:
        return [result for _, result in results]
    compares = job.spec.checks.compare and job.task_scope and not job.replay_of
    states = _states(tx, _series(tx, job), [task for task, _ in results]) if compares else {}
    found = []
    for task, result in results:
        pages, collapsed_for = None, timedelta()
        if (state := states.get(task.key)) and state.setup == _setup(job, task):
            pages = state.pages
            collapsed_for = tx.now - (state.collapsed_since or tx.now)
        is_success = result.unit.last and not result.unit.outcome.is_failure
        found.append(
            site_failures.judge_visit(result, pages, collapsed_for) if is_success else result
        )
    return found


def note_items(tx: Transaction, job: Job, parts: Sequence[tuple[TaskRow, WorkUnit]]) -> None:
    """Note the keys of items that have just been stored, and under ``revisit`` their content."""
    if job.spec.revisit:
        for task, unit in parts:
            _add_to_digest(job, task, unit)
    if not (job.task_scope and job.spec.key and (parts := [p for p in parts if p[1].items])):
        return
    series = _series(tx, job)
    stored = select(literal(series), Item.key, bindparam("owner", type_=TaskKey.task.type)).where(
        Item.job_number == job.number,
        Item.unit == bindparam("unit_id"),
        Item.position.between(bindparam("first"), bindparam("last")),
        Item.key.is_not(None),
    )
    statement = insert_new(tx.dialect, TaskKey).from_select(["series", "item_key", "task"], stored)
    ranges = [
        {"owner": number_of(series, task.key), "unit_id": unit.id}
        | {"first": unit.first, "last": unit.first + len(unit.items) - 1}
        for task, unit in parts
    ]
    tx.connection().execute(statement, ranges)


def record(tx: Transaction, job: Job, ended: Sequence[tuple[TaskRow, int | None]]) -> None:
    """Record tasks that have succeeded or failed for good, each with its number of pages."""
    if not (job.task_scope and ended):
        return
    series = _series(tx, job)
    visits = {number_of(series, task.key): task for task, _ in ended}
    of_job = TaskVisit.job_number == job.number  # a failed task may have been queued again
    tx.connection().execute(delete(TaskVisit).where(of_job, TaskVisit.task.in_(visits)))
    rows = [
        {"task": number, "data": _data_of(task), "position": task.position}
        for number, task in visits.items()
        if job.is_sample or _data_of(task) != Completeness.COMPLETE
    ]
    if rows:
        tx.connection().execute(insert(TaskVisit).values(job_number=job.number), rows)
    if not job.replay_of:
        states = _states(tx, series, list(visits.values()))
        for task, pages in ended:
            tx.add(state := states.get(task.key) or _new_state(series, task))
            _update(tx, job, state, task, pages)


def _update(tx: Transaction, job: Job, state: TaskState, task: TaskRow, pages: int | None) -> None:
    moment = tx.now if job.is_rerun else job.as_of
    state.job_number, state.visited_at, state.is_removed = job.number, moment, False
    has_collapsed = task.state == State.FAILED and site_failures.is_collapse(task.error)
    state.collapsed_since = (state.collapsed_since or moment) if has_collapsed else None
    if task.state == State.FAILED:
        state.failing_since, state.error = state.failing_since or moment, task.error
        return
    digest, setup = task.items_digest if job.spec.revisit else None, _setup(job, task)
    if task.error:  # what a partial visit has says little about the site
        digest, pages = None, state.pages if state.setup == setup else None
    if (
        None not in (digest, state.items_digest)
        and state.succeeded_at
        and moment > state.succeeded_at
    ):
        visits = Visits(state.visits, state.visits_with_change, state.period).plus(
            (moment - state.succeeded_at).total_seconds(), has_changed=digest != state.items_digest
        )
        state.visits, state.visits_with_change, state.period = visits
        state.changes = visits.changes
    state.succeeded_at, state.failing_since, state.error = moment, None, ""
    state.setup, state.pages, state.items_digest = setup, pages, digest


def _new_state(series: str, task: TaskRow) -> TaskState:
    names = {"task": number_of(series, task.key), "key_digest": digest_of(task.key)}
    return TaskState(series=series, **names, visits=0, visits_with_change=0, changes=0, period=0)


def _states(tx: Transaction, series: str, tasks: Sequence[TaskRow]) -> dict[str, TaskState]:
    keys = {number_of(series, task.key): task.key for task in tasks}
    found = tx.scalars(select(TaskState).where(TaskState.task.in_(keys))) if keys else ()
    return {keys[state.task]: state for state in found}


def _add_to_digest(job: Job, task: TaskRow, unit: WorkUnit) -> None:
    """The digest is a sum, so the order of the items does not matter. A part may come twice."""
    if unit.first == 0:
        task.items_digest = task.digested = 0
    if unit.first == task.digested:
        items = (without_volatile(fields.parse(line), job.spec.uncompared) for line in unit.items)
        added = sum(_hash(json.dumps(item, sort_keys=True)) for item in items)
        task.items_digest = (task.items_digest + added) % HASH_RANGE
        task.digested += len(unit.items)


def _series(tx: Transaction, job: Job) -> str:
    """A retry of tasks has a series of its own, but its visits count for the first job's."""
    first = job.tasks_of and tx.scalar(select(Job.series).where(Job.id == job.tasks_of))
    return first or job.series


def _data_of(task: TaskRow) -> Completeness:
    if task.state == State.FAILED:
        return Completeness.NONE
    return Completeness.PARTIAL if task.error else Completeness.COMPLETE


def _setup(job: Job, task: TaskRow) -> int:
    return _hash(json.dumps([job.spec.args, task.data], sort_keys=True))


def _hash(text: str) -> int:
    return (
        int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) % HASH_RANGE
    )
