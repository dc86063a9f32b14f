"""Reads as many of a job's items and changes as fit on a page."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from crawlplatform.errors import ConflictError
from scheduler.policy.fields import Fields, parse
from scheduler.store.database import Database
from scheduler.store.results import changes, items
from scheduler.store.tables import Job

PAGE_SIZE = 50
MAX_COLUMNS = 30
MAX_CHANGES = 100
# Comparing reads the items of two jobs. For large jobs that is left to the download.
MAX_BATCHES = 2


@dataclass(frozen=True)
class ItemTable:
    columns: list[str]
    hidden_columns: int
    rows: list[tuple[int, Fields]]
    next: int | None


@dataclass
class Changes:
    rows: list[dict[str, Any]] = field(default_factory=list)
    compared_with: str | None = None
    is_complete: bool = True
    error: str = ""


def table(db: Database, job: Job, first: int) -> ItemTable:
    with db.read() as tx:
        lines = items.bounded_page(tx, job, first, PAGE_SIZE)
    rows = [(serial, parse(line)) for serial, line in lines]
    names = Counter(name for _, item in rows for name in item)
    columns = [name for name, _ in names.most_common(MAX_COLUMNS)]
    next_cursor = rows[-1][0] + 1 if rows and rows[-1][0] + 1 < job.next_serial else None
    return ItemTable(columns, len(names) - len(columns), rows, next_cursor)


def first_changes(db: Database, job: Job) -> Changes:
    try:
        with db.read() as tx:
            earlier = changes.predecessors(tx, job)
        found = Changes(compared_with=earlier[0].id if earlier else None)
        for count, batch in enumerate(changes.between(db, job, earlier), 1):
            found.rows += batch
            if len(found.rows) > MAX_CHANGES or count > MAX_BATCHES:
                found.rows, found.is_complete = found.rows[:MAX_CHANGES], False
                break
    except ConflictError as error:
        return Changes(error=str(error))
    return found
