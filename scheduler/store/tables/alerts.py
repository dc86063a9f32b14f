"""Tables for alerts and their outbox."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, String, Text, false
from sqlalchemy.orm import Mapped, mapped_column

from scheduler.policy.alerts import AlertKind
from scheduler.store.columns import (
    TABLE_OPTIONS,
    EnumText,
    Serial,
)
from scheduler.store.tables.base import Row


class Alert(Row):
    """One incident, or what a schedule's watches have found in one job."""

    __tablename__ = "alerts"
    __table_args__ = (
        Index(None, "is_open", "kind", "subject", unique=True),
        Index(None, "kind", "number"),
        {**TABLE_OPTIONS, "sqlite_autoincrement": True},
    )

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    kind: Mapped[AlertKind] = mapped_column(EnumText(AlertKind))
    subject: Mapped[str] = mapped_column(String(253))
    is_open: Mapped[bool | None]
    """True or None, since a unique index lets None repeat."""
    title: Mapped[str] = mapped_column(Text)
    cause: Mapped[str] = mapped_column(Text)
    page: Mapped[str] = mapped_column(Text)
    count: Mapped[int]
    tally: Mapped[dict[str, int] | None]
    """For a gaps alert, how many windows have been missed and skipped since it opened."""
    opened_at: Mapped[datetime]
    last_at: Mapped[datetime]
    closed_at: Mapped[datetime | None] = mapped_column(index=True)
    recovery: Mapped[str] = mapped_column(Text, default="")
    """The recovery message. It is empty if the alert only expired, which is not announced."""
    is_unresolved: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It was closed although nothing had recovered, as when its schedule was paused."""
    announced: Mapped[bool] = mapped_column(default=False)
    """The notices of its opening have been queued."""
    needs_notice: Mapped[bool] = mapped_column("has_news", default=True, index=True)
    items: Mapped[list[dict[str, Any]] | None] = mapped_column(JSON(none_as_null=True))
    """For a watch, the first few of the ``count`` items that it has matched."""
    project: Mapped[str | None]
    channel_secret: Mapped[str | None]
    """For a watch with its own channel, the secret of ``project`` that holds the channel's URL."""


class AlertNotice(Row):
    """An alert's opening or recovery that one channel has not yet accepted."""

    __tablename__ = "notices"
    __table_args__ = (
        Index(None, "channel", "number"),
        {**TABLE_OPTIONS, "sqlite_autoincrement": True},
    )

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    alert_number: Mapped[int] = mapped_column(index=True)
    is_recovery: Mapped[bool]
    channel: Mapped[str]
    """The channel's name, since its URL is a secret."""
    tries: Mapped[int] = mapped_column(default=0)
    error: Mapped[str] = mapped_column(Text, default="")
    created_at: Mapped[datetime]
    next_at: Mapped[datetime]
