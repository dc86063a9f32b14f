"""Tables for schedules, their ticks and their health."""

from datetime import datetime

from sqlalchemy import Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.policy.schedule_health import ScheduleHealth
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import Completeness, State, TickState
from scheduler.store.columns import (
    TABLE_OPTIONS,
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


class ScheduleHealthRow(Row):
    """Separate from ``Schedule``, because the lock order forbids an ending job to lock that."""

    __tablename__ = "schedule_records"

    schedule: Mapped[str] = mapped_column(primary_key=True)
    record: Mapped[ScheduleHealth] = mapped_column(PydanticJSON(ScheduleHealth))
    failures: Mapped[int] = mapped_column(index=True)
    stale_at: Mapped[datetime | None] = mapped_column(index=True)
