"""Tables for schedules, their ticks and their health."""

from datetime import datetime

from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import Completeness, State, TickState
from scheduler.store.columns import (
    TABLE_OPTIONS,
    LongText,
    PydanticJSON,
)
from scheduler.store.tables.base import Row


class Schedule(Row):
    __tablename__ = "schedules"

    name: Mapped[str] = mapped_column(primary_key=True)
    spec: Mapped[ScheduleSpec]
    next_at: Mapped[datetime | None] = mapped_column(index=True)
    """The first planned time that has no tick yet, or None if it is paused or has ``after``."""
    after: Mapped[str | None] = mapped_column(index=True)
    """The schedule that it follows, unless it is paused."""
    after_position: Mapped[int] = mapped_column("seen", default=0)
    """The feed position of the followed schedule's last success that has been given a tick."""
    rewound_from: Mapped[datetime | None]
    """After the clock was set back: the first of the times that had been planned before."""


IS_UNPAUSED = Schedule.next_at.is_not(None) | Schedule.after.is_not(None)


class StagedSchedule(Row):
    """A change to one schedule that an apply has prepared. The JSON in it is never parsed."""

    __tablename__ = "staged_schedules"

    apply_id: Mapped[str] = mapped_column(primary_key=True)
    """Ids sort by time."""
    name: Mapped[str] = mapped_column(primary_key=True)
    old_spec: Mapped[str] = mapped_column(LongText)
    """The spec that the change was worked out from. It is empty for a new schedule."""
    spec: Mapped[str | None] = mapped_column(LongText)
    """None removes the schedule."""
    is_retimed: Mapped[bool]
    """Whether the next three columns apply."""
    timing: Mapped[int | None]
    """A number that the schedules with the same trigger share."""
    next_at: Mapped[datetime | None]
    after: Mapped[str | None]
    old_record: Mapped[str | None] = mapped_column(LongText)
    record: Mapped[str | None] = mapped_column(LongText)
    """With ``stale_at``: the schedule's new health record, or None if that stays as it is."""
    stale_at: Mapped[datetime | None]


class Tick(Row):
    """One planned run. It copies its job's outcome, because it outlives its jobs and schedule."""

    __tablename__ = "ticks"
    __table_args__ = (Index(None, "state", "schedule"), Index(None, "planned_at"), TABLE_OPTIONS)

    schedule: Mapped[str] = mapped_column(primary_key=True)
    planned_at: Mapped[datetime] = mapped_column(primary_key=True)
    state: Mapped[TickState]
    late: Mapped[bool]
    message: Mapped[str] = mapped_column(Text)
    job_id: Mapped[str | None]
    job_state: Mapped[State | None]
    data: Mapped[Completeness] = mapped_column(default=Completeness.NONE)
    items: Mapped[int] = mapped_column(default=0)
    fetched_at: Mapped[datetime | None]
    repair_id: Mapped[str | None]


class ScheduleHealthRow(Row):
    """Separate from ``Schedule``, because the lock order forbids an ending job to lock that."""

    __tablename__ = "schedule_records"

    schedule: Mapped[str] = mapped_column(primary_key=True)
    record: Mapped[ScheduleHealth] = mapped_column(PydanticJSON(ScheduleHealth))
    failures: Mapped[int] = mapped_column(index=True)
    stale_at: Mapped[datetime | None] = mapped_column(index=True)
