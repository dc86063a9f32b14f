"""Reads as many of a job's changes as fit on a page."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic
from typing import Any

from crawlplatform.errors import ConflictError
from scheduler.policy.states import Completeness
from scheduler.policy.text_diffs import TextDiff, are_texts, diff_texts
from scheduler.store.database import Database
from scheduler.store.results import changes, predecessors, series
from scheduler.store.results.changes import ItemChange, Position
from scheduler.store.tables import Job

PAGE_SIZE = 100
# Comparing reads the keys of two jobs. In large ones, the next page goes on from where this ends.
MAX_SECONDS = 0.5
DIFF_SECONDS = 1.0  # beyond that, for comparing texts
FIELDS_SHOWN = 12


@dataclass
class ChangeList:
    rows: list[dict[str, Any]] = field(default_factory=list)
    compared_with: str | None = None
    next: Position | None = None
    has_later_retry: bool = False
    """Whether the items that retries of its tasks have recovered are included."""
    error: str = ""
    fields_shown: int = FIELDS_SHOWN

    @property
    def summary(self) -> str:
        counts = Counter(row["change"] for row in self.rows)
        return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())


def read(db: Database, job: Job, kind: ItemChange | None, cursor: str) -> ChangeList:
    start, deadline = Position.parse(cursor), monotonic() + MAX_SECONDS
    found: dict[Position, dict[str, Any]] = {}
    try:
        with db.read() as tx:
            earlier, parts = predecessors.for_comparison(tx, job), series.parts(tx, job)
        page = ChangeList(compared_with=earlier[0].id if earlier else None)
        # The items of failing or unvisited tasks would crowd out the changes of the others.
        is_by_task = job.task_scope and job.data != Completeness.NONE
        kinds = [kind] if kind else changes.CERTAIN_CHANGES if is_by_task else list(ItemChange)
        for batch in changes.between(db, job, earlier, kinds, start):
            for position, change in batch.changes.items():
                if len(found) == PAGE_SIZE or (found and monotonic() > deadline + DIFF_SECONDS):
                    page.next = next(reversed(found))
                    break
                found[position] = change | {"diffs": _diffs(change)}
            if not page.next and monotonic() > deadline:
                page.next = batch.end
            if page.next:
                break
    except ConflictError as error:
        return ChangeList(error=str(error))
    page.rows, page.has_later_retry = list(found.values()), len(parts) > 1
    return page


def _diffs(change: dict[str, Any]) -> dict[str, TextDiff]:
    shown = islice(change["fields"].items(), FIELDS_SHOWN)
    return {name: diff_texts(*pair) for name, pair in shown if are_texts(*pair)}
