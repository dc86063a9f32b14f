"""Tables for the stored comparison of each job with the jobs before it."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, Integer, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.store.columns import TABLE_OPTIONS
from scheduler.store.tables.base import Row


class Comparison(Row):
    """A job's place in the queue of comparisons, and how far its comparison has come."""

    __tablename__ = "comparisons"
    __table_args__ = (Index(None, "queue", "queued_at"), TABLE_OPTIONS)

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    queue: Mapped[int | None] = mapped_column(Integer)
    """The queue that it waits in, or None if its rows are up to date."""
    queued_at: Mapped[datetime | None]
    revision: Mapped[int] = mapped_column(default=0)
    """Goes up with every write. What was computed from an earlier revision is not stored."""
    basis: Mapped[str] = mapped_column(default="")
    """A digest of the jobs that its rows were computed from."""
    resume_at: Mapped[str | None] = mapped_column(Text)
    """Where the comparison goes on, or None once it has reached the end."""
    row_count: Mapped[int] = mapped_column(default=0)
    counts: Mapped[dict[str, int] | None] = mapped_column(JSON(none_as_null=True))
    """How many items are new, changed and gone."""
    reports: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    """What the watches have found so far, by channel. With None, they are not applied."""
    watched: Mapped[list[int] | None] = mapped_column(JSON(none_as_null=True))
    """The job, and the retries of its tasks, whose items the watches have been applied to."""


class ItemChangeRow(Row):
    """An item that is new or gone, or one field of an item that has changed."""

    __tablename__ = "item_changes"

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    """The rows of a job are numbered from 0, without gaps."""
    key: Mapped[str] = mapped_column(Text)
    change: Mapped[str] = mapped_column(String(8))
    field: Mapped[str | None] = mapped_column(Text)
    old_value: Mapped[str | None] = mapped_column(Text)
    new_value: Mapped[str | None] = mapped_column(Text)
    old_number: Mapped[float | None]
    new_number: Mapped[float | None]
