"""Lists schedules with their health, a page at a time."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Executable, and_, bindparam, func, or_, select, union_all

from scheduler.policy.globs import is_glob
from scheduler.policy.schedule_health import Condition, ScheduleHealth, condition_of
from scheduler.policy.states import ACTIVE, Completeness, State, TickState
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.schedules import globs
from scheduler.store.tables import Job, Schedule, ScheduleHealthRow, Tick
from scheduler.store.tables.schedules import IS_UNPAUSED

_HAS_ENDED = and_(
    Unindexed(Tick.state) != TickState.PENDING,
    or_(Tick.job_state.is_(None), Tick.job_state.not_in(ACTIVE)),
)
_LAST_WINDOW = (
    select(Tick.data)
    .where(Tick.schedule == Schedule.name, _HAS_ENDED)
    .order_by(Tick.planned_at.desc())
    .limit(1)
    .scalar_subquery()
)


class ScheduleStatus(NamedTuple):
    schedule: Schedule
    record: ScheduleHealth
    is_late: bool
    last_window: Completeness | None
    """The data of its last window that has ended."""

    @property
    def condition(self) -> Condition:
        paused = bool(self.schedule.spec.paused)
        return condition_of(self.record, self.last_window, paused=paused, is_late=self.is_late)

    @property
    def is_unhealthy(self) -> bool:
        """As in ``list_by_name``."""
        has_gap = self.last_window == Completeness.NONE
        is_bad = self.is_late or has_gap or self.record.failures > 0
        return is_bad and not self.schedule.spec.paused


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


def by_name(tx: Transaction, names: Collection[str]) -> dict[str, ScheduleStatus]:
    found = _entries(tx, len(names), Schedule.name.in_(names))
    return {each.schedule.name: each for each in found}


def count_paused(tx: Transaction) -> int:
    return tx.execute(select(func.count()).where(~IS_UNPAUSED)).scalar_one()


def latest_gap(tx: Transaction, name: str) -> tuple[int, Tick | None]:
    """Return how many of a schedule's last windows have no data, and the last of them."""
    own = Tick.schedule == name
    with_data = select(Tick.planned_at).where(own, Tick.data != Completeness.NONE)
    last_good = tx.scalar(with_data.order_by(Tick.planned_at.desc()).limit(1))
    empty = (own, _HAS_ENDED, *([Tick.planned_at > last_good] if last_good else []))
    last = tx.scalar(select(Tick).where(*empty).order_by(Tick.planned_at.desc()).limit(1))
    return tx.execute(select(func.count()).where(*empty)).scalar_one(), last


def list_by_name(
    tx: Transaction, *, unhealthy: bool, limit: int, after: str = "", search: str = ""
) -> list[ScheduleStatus]:
    """List either the schedules that are failing, late or without data, or all the others."""
    late = and_(ScheduleHealthRow.stale_at.is_not(None), ScheduleHealthRow.stale_at <= tx.now)
    has_gap = _LAST_WINDOW.is_not_distinct_from(Completeness.NONE)
    is_unhealthy = and_(IS_UNPAUSED, or_(ScheduleHealthRow.failures > 0, late, has_gap))
    # The cursor applies to both tables, or a merge join would read one of them from its start.
    wanted = [is_unhealthy if unhealthy else ~is_unhealthy, Schedule.name > after]
    wanted.append(ScheduleHealthRow.schedule > after)
    if is_glob(search):
        wanted.append(Schedule.name.in_(globs.for_filter(tx, search)))
    elif search:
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
    columns = (Schedule, ScheduleHealthRow.record, ScheduleHealthRow.stale_at, _LAST_WINDOW)
    query = select(*columns).where(ScheduleHealthRow.schedule == Schedule.name, *conditions)
    rows = tx.execute(query.order_by(Schedule.name).limit(limit))
    return [
        ScheduleStatus(schedule, record, stale_at is not None and stale_at <= tx.now, last_window)
        for schedule, record, stale_at, last_window in rows
    ]
