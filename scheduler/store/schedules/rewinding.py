"""Plans the schedules again from the present, after the database's clock has been set back.

A future tick that has a job stays, so that its window is not run twice. Any other future tick is
deleted, and its window gets a new one when its time comes.

A clock that is set back to long before a schedule's ticks has probably been reset, as by a flat
battery. Those ticks are true history, so they all stay.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import aliased

from crawlplatform.errors import InvalidError
from scheduler.policy.alerts import AlertKind
from scheduler.policy.states import TickState
from scheduler.store.alerts import alerts
from scheduler.store.database import Transaction
from scheduler.store.tables import Alert, Schedule, ScheduleHealthRow, Tick
from scheduler.store.tables.schedules import IS_UNPAUSED

SCHEDULES_PER_BATCH = 100
TICKS_PER_BATCH = 2000
# If a schedule's first future tick is further away than this, its ticks stay.
LONG_BEFORE = timedelta(days=1)
GAPS_WITHDRAWN = "The clock has been set back, so the windows of {} are planned again"


class Rewinder:
    """Goes through all schedules by name, a batch in each transaction."""

    def __init__(self) -> None:
        self._last_done = ""

    def run_batch(self, tx: Transaction) -> bool:
        """Return whether there may be more to do."""
        query = select(Schedule).where(Schedule.name > self._last_done).order_by(Schedule.name)
        schedules = tx.scalars(query.limit(SCHEDULES_PER_BATCH).with_for_update()).all()
        _rewind_health(tx, {schedule.name: schedule for schedule in schedules})
        first_future, room = _first_future_ticks(tx, schedules), TICKS_PER_BATCH
        for schedule in schedules:
            if _rewind(tx, schedule, first_future.get(schedule.name)):
                room -= _delete_unrun_ticks(tx, schedule, room)
            if not room:
                return True
            self._last_done = schedule.name
        return len(schedules) == SCHEDULES_PER_BATCH


def delete_unplanned_ticks(tx: Transaction) -> bool:
    """Delete a batch of the future gaps of schedules that are paused or have been removed."""
    is_active = exists().where(Schedule.name == Tick.schedule, IS_UNPAUSED)
    near = aliased(Tick)
    has_near_tick = exists().where(
        near.schedule == Tick.schedule,
        near.planned_at > tx.now,
        near.planned_at <= tx.now + LONG_BEFORE,
    )
    unrun = (Tick.planned_at > tx.now, Tick.state != TickState.RUN)
    query = select(Tick).where(*unrun, ~is_active, has_near_tick).order_by(Tick.planned_at.desc())
    for tick in (found := tx.scalars(query.limit(TICKS_PER_BATCH)).all()):
        tx.delete(tick)
    return len(found) == TICKS_PER_BATCH


def list_run_ahead(tx: Transaction, limit: int) -> Sequence[tuple[str, int, datetime]]:
    """For each timed schedule whose future windows have run: its name, their count and the last."""
    query = select(Tick.schedule, func.count(), func.max(Tick.planned_at)).where(
        Tick.planned_at > tx.now,
        Tick.state == TickState.RUN,
        exists().where(Schedule.name == Tick.schedule, Schedule.next_at.is_not(None)),
    )
    query = query.group_by(Tick.schedule).order_by(func.count().desc(), Tick.schedule)
    return [(*row,) for row in tx.execute(query.limit(limit))]


def _first_future_ticks(tx: Transaction, schedules: Sequence[Schedule]) -> dict[str, datetime]:
    query = select(Tick.schedule, func.min(Tick.planned_at)).where(
        Tick.schedule.in_([each.name for each in schedules]), Tick.planned_at > tx.now
    )
    return dict(tx.execute(query.group_by(Tick.schedule)).all())


def _rewind(tx: Transaction, schedule: Schedule, first_future_tick: datetime | None) -> bool:
    """Plan a schedule from now, and return whether its future ticks are to be deleted."""
    try:
        trigger = schedule.spec.trigger(schedule.name)
    except InvalidError:  # the cron loop reports a timing that cannot be read
        return False
    if trigger is None or schedule.next_at is None:
        return False
    due = trigger.next_after(tx.now)
    if first_future_tick and first_future_tick > due + LONG_BEFORE:
        first_future_tick = None
    if due < schedule.next_at:
        schedule.rewound_from = min(schedule.next_at, first_future_tick or schedule.next_at)
        schedule.next_at = due
    return first_future_tick is not None


def _delete_unrun_ticks(tx: Transaction, schedule: Schedule, limit: int) -> int:
    """Delete ``limit`` future ticks that have no job, and return their number.

    The furthest go first, so that the next batch finds the same first future tick.
    """
    unrun = (Tick.schedule == schedule.name, Tick.planned_at > tx.now, Tick.state != TickState.RUN)
    furthest = select(Tick.planned_at).where(*unrun).order_by(Tick.planned_at.desc()).limit(limit)
    if times := tx.scalars(furthest).all():
        tx.execute(delete(Tick).where(*unrun, Tick.planned_at >= times[-1]))
        alerts.dismiss(tx, [AlertKind.GAPS], schedule.name, GAPS_WITHDRAWN.format(schedule.name))
    return len(times)


def _rewind_health(tx: Transaction, schedules: Mapping[str, Schedule]) -> None:
    """Count staleness from now at the latest, and close the alerts that the wrong time opened."""
    query = select(ScheduleHealthRow).where(ScheduleHealthRow.schedule.in_(schedules))
    fresh = []
    for row in tx.scalars(query.order_by(ScheduleHealthRow.schedule).with_for_update()).all():
        row.record = row.record.no_later_than(tx.now)
        row.stale_at = row.record.stale_at(schedules[row.schedule].spec.freshness)
        if row.stale_at and row.stale_at > tx.now:
            fresh.append(row.schedule)
    wrong = (alerts.IS_OPEN, Alert.kind == AlertKind.STALE, Alert.subject.in_(fresh))
    for name in tx.scalars(select(Alert.subject).where(*wrong)).all():
        alerts.close(tx, [AlertKind.STALE], name)
