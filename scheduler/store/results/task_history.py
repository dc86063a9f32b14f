"""Finds, task by task, which jobs have a task's current items.

Those are the items of its last complete visit, and of any partial ones since. An item is gone once
a complete visit lacks it, whatever has become of the job's other tasks.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import exists, select

from scheduler.policy.states import Completeness, TaskScope
from scheduler.store.columns import is_among
from scheduler.store.database import Database, Transaction
from scheduler.store.results import items
from scheduler.store.results.items import KEYS_PER_SCAN
from scheduler.store.tables import Job, TaskKey, TaskVisit
from scheduler.store.tables.tasks import unit_at

KEYS_PER_READ = 5000  # each read asks every earlier job, so few large reads are quicker
TASKS_PER_READ = 200


def sources(tx: Transaction, jobs: Sequence[Job], tasks: Collection[int]) -> dict[int, list[int]]:
    """Return, by task, the numbers of the jobs that visited it, back to its last complete visit."""
    found: dict[int, list[int]] = defaultdict(list)
    pending = set(tasks)
    for some in _in_growing_batches(jobs):  # most tasks need only the first few
        if not pending:
            break
        visits = _visits(tx, some, pending)
        for job in some:
            for task, data in _data_by_task(job, visits[job.number], pending).items():
                if data != Completeness.NONE:
                    found[task].append(job.number)
                if data == Completeness.COMPLETE:
                    pending.remove(task)
    return found


def current_items(
    tx: Transaction,
    series: str,
    jobs: Sequence[Job],
    keys: Collection[str],
    ignoring: Collection[str] | None = None,
) -> dict[str, tuple[Job, str]]:
    """Return each key's item, and its job, unless it was gone by the newest of these jobs."""
    owners = _owners(tx, series, keys)
    by_task = sources(tx, jobs, {task for tasks in owners.values() for task in tasks})
    wanted = defaultdict(list)
    for key, tasks in owners.items():
        for number in {number for task in tasks for number in by_task[task]}:
            wanted[number].append(key)
    found: dict[str, tuple[Job, str]] = {}
    for job in jobs:
        rest = [key for key in wanted[job.number] if key not in found]
        found |= items.first_by_key(tx, [job], rest, ignoring=ignoring)
    unrecorded = [job for job in jobs if not job.task_scope]  # such as those of version 0.1.0
    unowned = [key for key in keys if key not in owners]
    return found | items.first_by_key(tx, unrecorded, unowned, ignoring=ignoring)


def without_owner(tx: Transaction, series: str, keys: Sequence[str]) -> list[str]:
    owners = _owners(tx, series, keys)
    return [key for key in keys if key not in owners]


def absent_keys(
    db: Database, parts: Sequence[Job], after: str = "", *, only_visited: bool = False
) -> Iterator[tuple[list[str], str]]:
    """Yield batches of the series' keys that a window lacks, each with the last key read."""
    job = parts[0]
    every_key = (
        select(TaskKey.item_key).where(TaskKey.series == job.series).order_by(TaskKey.item_key)
    )
    absent = every_key.where(*(~items.has_key(part, TaskKey.item_key) for part in parts)).distinct()
    if only_visited and job.is_sample:
        numbers = [part.number for part in parts]
        absent = absent.where(
            exists().where(TaskVisit.job_number.in_(numbers), TaskVisit.task == TaskKey.task)
        )
    while True:
        with db.read() as tx:
            later = TaskKey.item_key > after
            last = tx.scalar(every_key.where(later).offset(KEYS_PER_SCAN).limit(1))
            query = absent.where(later, *([TaskKey.item_key <= last] if last else []))
            keys = list(tx.scalars(query.limit(KEYS_PER_READ)))
            if len(keys) == KEYS_PER_READ or (keys and not last):
                last = keys[-1]
            for part in parts:  # which may have been compacted meanwhile
                keys = keys and items.missing_keys(tx, part, keys)
        if last is None:
            return
        yield keys, (after := last)


def unkeyed_items(db: Database, jobs: Sequence[Job], job: Job) -> Iterator[list[str]]:
    """Yield the items of those tasks for which ``job`` is the newest of ``jobs`` to have any."""
    visited = select(TaskVisit.task, TaskVisit.position).where(TaskVisit.job_number == job.number)
    last = -1
    while True:
        with db.read() as tx:
            query = visited.where(TaskVisit.task > last).order_by(TaskVisit.task)
            if not (positions := dict(tx.execute(query.limit(TASKS_PER_READ)).all())):
                return
            by_task, last = sources(tx, jobs, positions), max(positions)
        for task, position in positions.items():
            if position is not None and by_task[task][:1] == [job.number]:
                yield from items.iter_unit(db, job, unit_at(position))
        yield []


def _in_growing_batches(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    size = 2
    while jobs:
        yield jobs[:size]
        jobs, size = jobs[size:], 2 * size


def _visits(
    tx: Transaction, jobs: Sequence[Job], tasks: Collection[int]
) -> dict[int, dict[int, Completeness]]:
    numbers = [job.number for job in jobs]
    query = select(TaskVisit.job_number, TaskVisit.task, TaskVisit.data).where(
        is_among(tx.dialect, TaskVisit.task, tasks),
        TaskVisit.job_number.between(min(numbers), max(numbers)),
    )
    found: dict[int, dict[int, Completeness]] = defaultdict(dict)
    for number, task, data in tx.connection().execute(query):
        found[number][task] = data
    return found


def _data_by_task(
    job: Job, visits: dict[int, Completeness], tasks: set[int]
) -> dict[int, Completeness]:
    if job.is_sample:
        found = {task: data for task, data in visits.items() if task in tasks}
    else:
        usual = Completeness.COMPLETE if job.task_scope == TaskScope.ALL else Completeness.PARTIAL
        found = {task: visits.get(task, usual) for task in tasks}
    if job.data == Completeness.NONE and not job.tasks_of:  # nothing is gone in a job that failed
        return dict.fromkeys(found, Completeness.PARTIAL)
    return found


def _owners(tx: Transaction, series: str, keys: Collection[str]) -> dict[str, list[int]]:
    query = select(TaskKey.item_key, TaskKey.task).where(
        TaskKey.series == series, is_among(tx.dialect, TaskKey.item_key, keys)
    )
    owners = defaultdict(list)
    for key, task in tx.connection().execute(query):
        owners[key].append(task)
    return owners
