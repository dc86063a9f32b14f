"""Tables for tasks and the lists that they come from."""

from datetime import datetime

from sqlalchemy import Index, String, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.policy.states import State
from scheduler.store.columns import (
    TABLE_OPTIONS,
    Serial,
)
from scheduler.store.tables.base import Row


class TaskList(Row):
    """A list never changes, so a job can refer to it and need not copy its tasks when queued."""

    __tablename__ = "task_lists"
    __table_args__ = {**TABLE_OPTIONS, "sqlite_autoincrement": True}

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    name: Mapped[str | None] = mapped_column(unique=True)
    """None while it is being written, and once another list has replaced it."""
    temporary: Mapped[bool]
    size: Mapped[int] = mapped_column(default=0)
    duplicates: Mapped[int] = mapped_column(default=0)
    digest: Mapped[str] = mapped_column(String(32))
    """A digest of its keys, by which the same file is recognised later."""
    used_at: Mapped[datetime]


class TaskListEntry(Row):
    __tablename__ = "list_entries"
    __table_args__ = (Index(None, "list_number", "digest", unique=True), TABLE_OPTIONS)

    list_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    digest: Mapped[str] = mapped_column(String(32))
    key: Mapped[str] = mapped_column(Text)
    data: Mapped[str] = mapped_column(Text)


def unit_at(position: int) -> str:
    """Return the id under which the items of a job's task are stored."""
    return f"task{position}"


class TaskRow(Row):
    __tablename__ = "tasks"
    __table_args__ = (
        Index(None, "job_number", "state", "position"),
        Index(None, "state", "touched_at"),
        TABLE_OPTIONS,
    )

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    id: Mapped[str | None] = mapped_column(unique=True)
    """Only a task from POST /crawl has an id. Ids sort by time."""
    key: Mapped[str] = mapped_column(Text)
    data: Mapped[str] = mapped_column(Text)
    domain: Mapped[str] = mapped_column(String(253), default="")
    state: Mapped[State]
    attempt_id: Mapped[str | None] = mapped_column(String(80))
    turn: Mapped[int] = mapped_column(default=0)
    tries: Mapped[int] = mapped_column(default=0)
    """The number of failed tries."""
    crashes: Mapped[int] = mapped_column("deaths", default=0)
    error: Mapped[str] = mapped_column(Text, default="")
    not_found: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It succeeded with no page, because the site answered 404 or 410."""
    items_digest: Mapped[int] = mapped_column(default=0, server_default="0")
    """Under ``revisit``, a hash of the first ``digested`` items of its present try."""
    digested: Mapped[int] = mapped_column(default=0, server_default="0")
    created_at: Mapped[datetime]
    touched_at: Mapped[datetime]
    """When it last made progress or, while it is queued, when it may be claimed."""

    @property
    def unit(self) -> str:
        return unit_at(self.position)
