"""Tables that follow each task of a series from one job to the next.

A task is known here by a number that is a hash of its series and its key.
"""

from datetime import datetime

from sqlalchemy import Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.policy.states import Completeness
from scheduler.store.columns import TABLE_OPTIONS
from scheduler.store.tables.base import Row


class TaskState(Row):
    """How a task has fared on its live visits, whatever the verdicts of their jobs were."""

    __tablename__ = "task_states"
    __table_args__ = (
        Index(None, "series", "key_digest"),
        Index(None, "series", "failing_since"),
        TABLE_OPTIONS,
    )

    task: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    series: Mapped[str] = mapped_column(String(80))
    key_digest: Mapped[str] = mapped_column(String(32))
    """The ``digest`` of its entry in a list."""
    job_number: Mapped[int]
    """The last job that visited it, or that found it removed from the list."""
    visited_at: Mapped[datetime] = mapped_column(index=True)
    succeeded_at: Mapped[datetime | None]
    failing_since: Mapped[datetime | None]
    collapsed_since: Mapped[datetime | None]
    """Since when each visit has failed for having too few pages."""
    error: Mapped[str] = mapped_column(Text, default="")
    is_removed: Mapped[bool] = mapped_column(default=False)
    setup: Mapped[int | None]
    """A hash of the arguments and columns of its last success, which the next two are from."""
    pages: Mapped[int | None]
    items_digest: Mapped[int | None]
    visits: Mapped[float]
    """With the next three, the values of its ``revisits.Visits``."""
    visits_with_change: Mapped[float]
    changes: Mapped[float]
    period: Mapped[float]


class TaskVisit(Row):
    """What a job got of a task. ``TaskScope`` says what the lack of a row means."""

    __tablename__ = "task_visits"
    __table_args__ = (
        Index(None, "task", "job_number"),
        {**TABLE_OPTIONS, "sqlite_with_rowid": False},
    )

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    task: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    data: Mapped[Completeness]
    position: Mapped[int | None]
    """Its place in the job's list. A task that has been removed has none, and no items."""


class TaskKey(Row):
    """A task has, at some time, yielded an item with this key."""

    __tablename__ = "task_keys"
    __table_args__ = {**TABLE_OPTIONS, "sqlite_with_rowid": False}

    series: Mapped[str] = mapped_column(String(80), primary_key=True)
    item_key: Mapped[str] = mapped_column(primary_key=True)
    task: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
