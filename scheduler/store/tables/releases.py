"""Tables for projects, their releases and eggs."""

from datetime import datetime

from sqlalchemy import String
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.protocol import ProjectSettings
from scheduler.store.columns import (
    TABLE_OPTIONS,
    Serial,
)
from scheduler.store.tables.base import Row


class Project(Row):
    __tablename__ = "projects"

    name: Mapped[str] = mapped_column(primary_key=True)
    release_id: Mapped[str]
    """The active release."""


class Release(Row):
    __tablename__ = "releases"
    # On SQLite a number could otherwise be used again, once its row is deleted.
    __table_args__ = {**TABLE_OPTIONS, "sqlite_autoincrement": True}

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    project: Mapped[str] = mapped_column(index=True)
    version: Mapped[str] = mapped_column(String(128))
    sha256: Mapped[str]
    size: Mapped[int]
    spiders: Mapped[list[str]]
    resumable: Mapped[list[str]]
    take_tasks: Mapped[list[str]] = mapped_column(default=list)
    addons: Mapped[dict[str, int]] = mapped_column(default=dict)
    settings: Mapped[ProjectSettings | None] = mapped_column(deferred=True)
    """Null if the egg was checked by version 0.1.0."""
    runtime: Mapped[str] = mapped_column(default="")
    requirements: Mapped[list[str]]
    pins: Mapped[list[str]] = mapped_column(default=list)
    locked: Mapped[list[str] | None]
    """The versions in the project's lock file. Null, as is ``notices``, if 0.1.0 stored the row."""
    notices: Mapped[list[str] | None]
    checked: Mapped[bool]
    """False while a node inspects the egg. Until then users do not see the release."""
    candidate: Mapped[bool] = mapped_column(default=False)
    """It is being verified, or has failed verification. Only verification jobs use it."""
    created_at: Mapped[datetime]


class EggPart(Row):
    """An egg in pieces, since MySQL limits the size of a statement."""

    __tablename__ = "egg_parts"

    release_id: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    data: Mapped[bytes]
