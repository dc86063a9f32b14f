"""Gives a job that has ``revisit`` its own list, of the tasks that are most worth a visit."""

import json
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import count

from sqlalchemy import case, exists, select, true, update

from crawlplatform.task_files.entries import TaskEntry
from scheduler.policy.numbers import as_number
from scheduler.policy.revisits import MAX_JOBS_BETWEEN_VISITS, Candidate, choose
from scheduler.policy.specs import Revisit
from scheduler.policy.states import ACTIVE, Completeness, State
from scheduler.policy.units import parse_duration, show_count
from scheduler.store import batches
from scheduler.store.batches import ROWS_PER_BATCH
from scheduler.store.columns import insert_new, is_among
from scheduler.store.database import Database, Transaction, Write
from scheduler.store.results import logs, predecessors, series
from scheduler.store.tables import Job, Schedule, TaskListEntry, TaskState, TaskVisit
from scheduler.store.tasks import task_lists, tasks

ROWS_PER_READ = 10_000
RECENT_JOBS = 1000
MAX_PRIORITY = 10**9


def waiting(tx: Transaction) -> Sequence[Job]:
    query = select(Job).where(Job.state == State.QUEUED, Job.awaits_selection == true())
    return tx.scalars(query.order_by(Job.number).limit(100)).all()


def select_tasks(db: Database, write: Write, job: Job) -> None:
    """Nothing counts until the last transaction, so a selection that is cut short starts over."""
    assert job.spec.revisit is not None
    with db.read() as tx:
        now = tx.now if job.is_rerun else job.as_of
        max_age, lost = _max_age(tx, job, job.spec.revisit, now), _jobs_out_of_reach(tx, job)
    priorities = _Priorities()
    candidates = list(_candidates(db, job, now, lost, priorities))
    chosen = choose(candidates, job.spec.revisit.share, max_age)
    own = task_lists.save(write, f"revisit:{job.number}", _entries(db, job, chosen), temporary=True)
    for removed in _removed(db, job, lost):
        with write() as tx:
            _mark_removed(tx, job, removed)
    warnings = [*priorities.warnings, *_unvisited(candidates, chosen)]
    with write() as tx:
        locked = tx.lock(Job, Job.number == job.number, Job.state == State.QUEUED)
        if locked and locked.awaits_selection:
            locked.list_number, locked.awaits_selection = own.number, False
            locked.warnings = [*(locked.warnings or ()), *warnings] or None
            tasks.update_counts(locked, queued=own.size - len(candidates))
            line = f"revisit chose {own.size:,} of {show_count(len(candidates), 'task')}"
            logs.append_scheduler_line(tx, locked, line)


class _Priorities:
    """Reads the column ``priority``, and has a warning for the first cell that is not one."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def of(self, key: str, data: str) -> float:
        cells = {name.strip().casefold(): value for name, value in json.loads(data).items()}
        if (cell := cells.get("priority")) is None or not str(cell).strip():
            return 1
        if (number := as_number(cell)) is not None and number >= 0:
            return min(float(number), MAX_PRIORITY)
        if not self.warnings:
            self.warnings.append(
                f"The priority of {key[:80]} is not a number from 0 up, so 1 is used."
            )
        return 1


def _candidates(
    db: Database, job: Job, now: datetime, lost: set[int], priorities: _Priorities
) -> Iterator[Candidate]:
    """Yield every task of the job's list, in order. One whose last visit does not count is new."""
    entry, state = TaskListEntry, TaskState
    is_lost = state.job_number.in_(lost) & state.failing_since.is_(None)
    has_priority = entry.data.icontains("priority")
    query = (
        select(state.visited_at, state.is_removed | is_lost, state.changes, state.period)
        .add_columns(case((has_priority, entry.key)), case((has_priority, entry.data)))
        .outerjoin_from(
            entry, state, (state.series == job.series) & (state.key_digest == entry.digest)
        )
        .where(entry.list_number == job.list_number)
        .order_by(entry.position)
    )
    for first in count(0, ROWS_PER_READ):
        with db.read() as tx:
            batch = query.where(entry.position >= first).limit(ROWS_PER_READ)
            if not (rows := tx.connection().execute(batch).all()):
                return
        for visited_at, is_void, seen, period, key, data in rows:
            age = max((now - visited_at).total_seconds(), 0) if visited_at else math.inf
            priority = priorities.of(key, data) if data else 1
            yield Candidate(age, seen or 0, period or 0, priority, bool(is_void or not visited_at))


def _removed(db: Database, job: Job, lost: set[int]) -> Iterator[Sequence[int]]:
    """Yield the tasks that have left the list, unless a good job has found their items gone."""
    is_listed = exists().where(
        TaskListEntry.list_number == job.list_number, TaskListEntry.digest == TaskState.key_digest
    )
    is_unreported = ~TaskState.is_removed | TaskState.job_number.in_(lost)
    query = select(TaskState.key_digest, TaskState.task).where(
        TaskState.series == job.series, ~is_listed, is_unreported
    )
    query, last = query.order_by(TaskState.key_digest).limit(ROWS_PER_BATCH), ""
    while True:
        with db.read() as tx:
            if not (rows := tx.execute(query.where(TaskState.key_digest > last)).all()):
                return
        yield [task for _, task in rows]
        last = rows[-1].key_digest
        batches.pause()


def _unvisited(candidates: Sequence[Candidate], chosen: Sequence[int]) -> Iterator[str]:
    new = sum(task.is_new for task in candidates)
    if left := new - sum(candidates[at].is_new for at in chosen):
        yield f"There is no data yet for {show_count(left, 'task')}, which later jobs visit."


def _jobs_out_of_reach(tx: Transaction, job: Job) -> set[int]:
    """Return the series' recent jobs whose items readers will not find behind this job.

    Those have failed or been displaced, or precede a change of key. Their visits are made again.
    """
    earlier = [each for each in predecessors.look_back(tx, job) if each.is_sample or job.spec.key]
    ended = select(Job.number).where(Job.series == job.series, Job.state.not_in(ACTIVE))
    numbers = tx.scalars(ended.order_by(Job.as_of.desc()).limit(RECENT_JOBS))
    reached = {each.number for each in earlier}
    return {number for number in numbers if number not in reached}


def _max_age(tx: Transaction, job: Job, revisit: Revisit, now: datetime) -> float:
    """Return the age, in seconds, beyond which a task cannot wait for the next job."""
    times = series.good(job.series).with_only_columns(Job.as_of).order_by(Job.as_of.desc())
    earlier = tx.scalars(times.limit(MAX_JOBS_BETWEEN_VISITS)).all()
    limits = [math.inf]
    if len(earlier) == MAX_JOBS_BETWEEN_VISITS:
        limits.append((now - earlier[-2]).total_seconds())
    if revisit.max_age and earlier:
        schedule = tx.find(Schedule, Schedule.name == job.schedule)
        trigger = schedule.spec.trigger(schedule.name) if schedule else None
        until_next = trigger.next_after(now) - now if trigger else now - earlier[0]
        limits.append((parse_duration(revisit.max_age) - until_next).total_seconds())
    return min(limits)


def _entries(db: Database, job: Job, positions: Sequence[int]) -> Iterator[TaskEntry]:
    query = select(TaskListEntry.key, TaskListEntry.data).filter_by(list_number=job.list_number)
    for start in range(0, len(positions), ROWS_PER_READ):
        with db.read() as tx:
            some = is_among(
                tx.dialect, TaskListEntry.position, positions[start : start + ROWS_PER_READ]
            )
            rows = tx.execute(query.where(some).order_by(TaskListEntry.position)).all()
        yield from ((key, json.loads(data)) for key, data in rows)


def _mark_removed(tx: Transaction, job: Job, numbers: Sequence[int]) -> None:
    """A complete visit with no items makes the task's items gone."""
    visit = {"job_number": job.number, "data": Completeness.COMPLETE}
    rows = [{"task": number} for number in numbers]
    tx.connection().execute(insert_new(tx.dialect, TaskVisit).values(visit), rows)
    removed = update(TaskState).values(is_removed=True, job_number=job.number, items_digest=None)
    tx.connection().execute(removed.where(TaskState.task.in_(numbers)))
