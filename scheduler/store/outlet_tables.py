"""The tables through which other systems learn of finished jobs."""

from datetime import datetime

from sqlalchemy import String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.store.tables import Row


class Success(Row):
    """A schedule's jobs in the order in which they succeeded. Feeds and ``after`` read it."""

    __tablename__ = "successes"

    schedule: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    job_number: Mapped[int]
    items: Mapped[int]
    at: Mapped[datetime]


class Webhook(Row):
    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(index=True)
    project: Mapped[str]
    url: Mapped[str] = mapped_column(String(512))
    facts: Mapped[str] = mapped_column(Text)
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(Text, default="")
    created_at: Mapped[datetime]
    next_at: Mapped[datetime | None] = mapped_column(index=True)
    """None once it has been taken."""
