"""Reads as many of a job's changes as fit on a page."""

from collections import Counter
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from crawlplatform.errors import ConflictError
from scheduler.store.database import Database
from scheduler.store.results import changes, series
from scheduler.store.results.changes import ItemChange, Position
from scheduler.store.tables import Job

PAGE_SIZE = 100
# Comparing reads the keys of two jobs. In large ones, the next page goes on from where this ends.
MAX_SECONDS = 0.5


@dataclass
class ChangeList:
    rows: list[dict[str, Any]] = field(default_factory=list)
    compared_with: str | None = None
    next: Position | None = None
    has_later_retry: bool = False
    """Whether the items that retries of its tasks have recovered are included."""
    error: str = ""

    @property
    def summary(self) -> str:
        counts = Counter(row["change"] for row in self.rows)
        return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def read(db: Database, job: Job, kind: ItemChange | None, cursor: str) -> ChangeList:
    start, deadline = Position.parse(cursor), monotonic() + MAX_SECONDS
    found: dict[Position, dict[str, Any]] = {}
    try:
        with db.read() as tx:
            earlier, parts = changes.predecessors(tx, job), series.parts(tx, job)
        page = ChangeList(compared_with=earlier[0].id if earlier else None)
        for batch in changes.between(db, job, earlier, [kind] if kind else list(ItemChange), start):
            found |= batch.changes
            if len(found) > PAGE_SIZE:
                page.next = list(found)[PAGE_SIZE - 1]
                break
            if monotonic() > deadline:
                page.next = batch.end
                break
    except ConflictError as error:
        return ChangeList(error=str(error))
    page.rows, page.has_later_retry = list(found.values())[:PAGE_SIZE], len(parts) > 1
    return page
