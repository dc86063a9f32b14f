"""Lists schedules with their health, a page at a time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Executable, and_, bindparam, func, or_, select, union_all

from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.states import Completeness, State, TickState
from scheduler.store.database import Transaction
from scheduler.store.tables import Job, Schedule, ScheduleHealthRow, Tick


class ScheduleStatus(NamedTuple):
    schedule: Schedule
    record: ScheduleHealth
    is_late: bool

    @property
    def is_unhealthy(self) -> bool:
        return not self.schedule.spec.paused and (self.is_late or self.record.failures > 0)


class TickRun(NamedTuple):
    """A tick, with the times of its job."""

    schedule: str
    planned_at: datetime
    state: TickState
    job_state: State | None
    data: Completeness
    items: int
    started_at: datetime | None
    finished_at: datetime | None


def get(tx: Transaction, name: str) -> ScheduleStatus | None:
    return next(iter(_entries(tx, 1, Schedule.name == name)), None)


def list_by_name(
    tx: Transaction, *, unhealthy: bool, limit: int, after: str = "", search: str = ""
) -> list[ScheduleStatus]:
    """List either the schedules that are failing or late, or all the others."""
    late = and_(ScheduleHealthRow.stale_at.is_not(None), ScheduleHealthRow.stale_at <= tx.now)
    unpaused = or_(Schedule.next_at.is_not(None), Schedule.after.is_not(None))
    is_unhealthy = and_(unpaused, or_(ScheduleHealthRow.failures > 0, late))
    # The cursor applies to both tables, or a merge join would read one of them from its start.
    wanted = [is_unhealthy if unhealthy else ~is_unhealthy, Schedule.name > after]
    wanted.append(ScheduleHealthRow.schedule > after)
    if search:
        wanted.append(func.lower(Schedule.name).contains(search.lower(), autoescape=True))
    return _entries(tx, limit, *wanted)


def recent_runs(tx: Transaction, names: Sequence[str], each: int) -> dict[str, list[TickRun]]:
    """The last ``each`` ticks of each schedule, oldest first."""
    found = defaultdict(list)
    if names:
        values = {f"name{number}": name for number, name in enumerate(names)}
        for row in tx.connection().execute(_recent_runs(len(names), each), values):
            found[row[0]].append(TickRun(*row))
    return found


@cache
def _recent_runs(count: int, each: int) -> Executable:
    """One short index scan for each schedule, since a window function would read every tick."""
    columns = (Tick.schedule, Tick.planned_at, Tick.state, Tick.job_state, Tick.data, Tick.items)
    newest = select(*columns, Tick.job_id).order_by(Tick.planned_at.desc()).limit(each)
    parts = (newest.where(Tick.schedule == bindparam(f"name{n}")).subquery() for n in range(count))
    ticks = union_all(*(select(part) for part in parts)).subquery()
    query = select(*(ticks.c[column.key] for column in columns), Job.started_at, Job.finished_at)
    return query.outerjoin(Job, Job.id == ticks.c.job_id).order_by(ticks.c.planned_at)


def _entries(tx: Transaction, limit: int, *conditions: Any) -> list[ScheduleStatus]:
    query = select(Schedule, ScheduleHealthRow.record, ScheduleHealthRow.stale_at).where(
        ScheduleHealthRow.schedule == Schedule.name, *conditions
    )
    return [
        ScheduleStatus(schedule, record, stale_at is not None and stale_at <= tx.now)
        for schedule, record, stale_at in tx.execute(query.order_by(Schedule.name).limit(limit))
    ]
