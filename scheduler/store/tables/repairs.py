"""The table of repairs."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, Index, String, Text
from sqlalchemy.orm import Mapped, mapped_column

from crawlplatform.repair.findings import Findings
from scheduler.policy.states import RepairState
from scheduler.store.columns import TABLE_OPTIONS, EnumText, Serial
from scheduler.store.tables.base import Row


class Repair(Row):
    """Replacements for a release's broken selectors. Once applied, it outlives its jobs."""

    __tablename__ = "repairs"
    __table_args__ = (
        Index(None, "series", "number"),
        {**TABLE_OPTIONS, "sqlite_autoincrement": True},
    )

    number: Mapped[int] = mapped_column(Serial, primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    """Also the id of the job that works it out."""
    series: Mapped[str] = mapped_column(String(80))
    schedule: Mapped[str | None]
    release_id: Mapped[str] = mapped_column(index=True)
    failed_job: Mapped[str]
    good_job: Mapped[str]
    good_as_of: Mapped[datetime]
    """It serves only later windows, since earlier ones have the old markup."""
    base_id: Mapped[str | None]
    """The repair that was already applied, and whose replacements it includes."""
    state: Mapped[RepairState] = mapped_column(EnumText(RepairState))
    message: Mapped[str] = mapped_column(Text, default="")
    report: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    created_at: Mapped[datetime] = mapped_column(index=True)
    applied_at: Mapped[datetime | None]
    applied_by: Mapped[str | None]
    """The name of a token, or None if the schedule's ``repair = "apply"`` has applied it."""
    undone_at: Mapped[datetime | None]
    needs_refill: Mapped[bool] = mapped_column(default=False, index=True)
    """There may be failed windows that have not yet been replayed on it."""

    @property
    def findings(self) -> Findings:
        return Findings.model_validate(self.report or {})

    @property
    def is_applied(self) -> bool:
        return self.applied_at is not None and self.undone_at is None
