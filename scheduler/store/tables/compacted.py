"""Tables for the items of keyed jobs that have ended, which store each distinct item once."""

from sqlalchemy import Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.store.columns import TABLE_OPTIONS, LongText, Serial
from scheduler.store.tables.base import Row

STILL_OPEN = 2**31 - 1  # the ``last_run`` of a span that the series' newest run is in


class ItemSeries(Row):
    """The jobs of one series that have the same key fields. They share their items' versions."""

    __tablename__ = "item_series"
    __table_args__ = {**TABLE_OPTIONS, "sqlite_autoincrement": True}

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    digest: Mapped[str] = mapped_column(String(32), unique=True)
    runs: Mapped[int] = mapped_column(default=0)
    """Runs are numbered in the order of their compaction, which need not be that of their times."""
    versions: Mapped[int] = mapped_column(default=0)
    """How many version numbers have been given out."""


class ItemVersion(Row):
    """An item's line of JSON, with null in place of each volatile value."""

    __tablename__ = "item_versions"

    series: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    digest: Mapped[str] = mapped_column(String(32), unique=True)
    """It covers the series too, so that a lookup has only this index to choose."""
    size: Mapped[int]
    """The length of ``data``, which SQLite could only find by reading it."""
    blanks: Mapped[str] = mapped_column(Text)
    """The offsets of those nulls in ``data``, separated by spaces."""
    data: Mapped[str] = mapped_column(LongText)


class ItemSpan(Row):
    """Consecutive runs that all have one version of an item."""

    __tablename__ = "item_spans"
    __table_args__ = (
        Index(None, "series", "last_run", "version"),
        {**TABLE_OPTIONS, "sqlite_with_rowid": False},
    )

    series: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    item_key: Mapped[str] = mapped_column(primary_key=True)
    """Empty for an item that lacks the key."""
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    first_run: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    last_run: Mapped[int]


class ItemChunk(Row):
    """Some of a job's items in their order of arrival. ``compacted.chunks`` has the format."""

    __tablename__ = "item_chunks"

    job_number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    last_serial: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    size: Mapped[int]
    """How many items it has."""
    versions: Mapped[bytes]
    rest: Mapped[bytes]
