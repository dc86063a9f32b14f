"""Tables for what jobs produce: items, request outcomes, files, logs, feeds and webhooks."""

from datetime import datetime

from sqlalchemy import Index, String, Text, column
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.protocol import FileProblem, Outcome
from scheduler.store.columns import (
    TABLE_OPTIONS,
    LongText,
)
from scheduler.store.tables.base import Row

HAS_KEY = column("key").is_not(None)


class Item(Row):
    __tablename__ = "items"
    __table_args__ = (
        Index(None, "job_number", "serial"),
        Index(None, "job_number", "key", sqlite_where=HAS_KEY, postgresql_where=HAS_KEY),
        TABLE_OPTIONS,
    )

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    unit: Mapped[str] = mapped_column(primary_key=True)
    """The id of the request or task that yielded it."""
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    serial: Mapped[int]
    """Its place among all of the job's items, in order of arrival."""
    key: Mapped[str | None]
    data: Mapped[str] = mapped_column(LongText)


class UnitOutcome(Row):
    __tablename__ = "unit_outcomes"
    __table_args__ = (Index(None, "job_number", "outcome", "unit"), TABLE_OPTIONS)

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    unit: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str] = mapped_column(Text)
    outcome: Mapped[Outcome]
    cause: Mapped[str] = mapped_column(Text)
    settled: Mapped[bool]
    """Its items are final."""


class JobFile(Row):
    """A file that a job wrote. Its content is a range of a bundle in the archive."""

    __tablename__ = "job_files"

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    generation: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[str] = mapped_column(primary_key=True)
    """A digest of the name, which is too long for a key."""
    name: Mapped[str] = mapped_column(Text)
    size: Mapped[int]
    problem: Mapped[FileProblem | None]
    """Why the archive does not have the content, if it does not."""
    node: Mapped[str]
    attempt: Mapped[int]
    bundle: Mapped[int]
    start: Mapped[int]


class LogChunk(Row):
    __tablename__ = "log_chunks"

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    end_offset: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    data: Mapped[bytes]


class FeedEntry(Row):
    """A schedule's jobs in the order in which they succeeded. Feeds and ``after`` read it."""

    __tablename__ = "successes"

    schedule: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    job_number: Mapped[int]
    items: Mapped[int]
    at: Mapped[datetime]
    given_as: Mapped[str | None]
    """The later job whose id its items are given under, because that retried some of its tasks."""
    complete: Mapped[bool | None]
    """For the entries that are given under one id: whether they are complete together."""


class Webhook(Row):
    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(index=True)
    project: Mapped[str]
    url: Mapped[str] = mapped_column(String(512))
    payload: Mapped[str] = mapped_column("facts", Text)
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(Text, default="")
    created_at: Mapped[datetime]
    next_at: Mapped[datetime | None] = mapped_column(index=True)
    """When to try next, or None once it has been delivered."""
