"""One page of the current items of several schedules, filtered and sorted.

Items have no index on their fields, so each page reads them anew. Time and memory are limited, and
the result says when a limit has cut it.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from time import monotonic
from typing import Any

from scheduler.policy.excerpts import as_text
from scheduler.policy.fields import Fields, is_filled, key_texts, value_at
from scheduler.policy.item_filters import ItemFilter
from scheduler.policy.quantities import quantity
from scheduler.services import latest
from scheduler.services.latest import Source
from scheduler.store.database import Database
from scheduler.store.schedules import globs
from scheduler.store.tables import Job

PAGE_SIZE = 50
MAX_ROWS = 1000  # that paging can reach, since a sort keeps every row up to the page's end
MAX_SECONDS_FOR_SCHEDULES = 1.0
MAX_SECONDS_FOR_ITEMS = 2.0
MIN_ITEMS = 2000  # are read however busy the scheduler is
MAX_FIELDS = 30
MAX_VALUE_LENGTH = 2100  # a little more than the longest URL that becomes a link
MAX_SORTED_LENGTH = 200
KEY_FIELD = "_key"


@dataclass(frozen=True)
class Order:
    field: str
    descending: bool = False

    def rank(self, value: Any) -> tuple[int, Any]:
        """In either direction, numbers come before text, and blanks come last."""
        sign = -1 if self.descending else 1
        if (number := quantity(self.field, value)) is not None:
            return 0, number
        if is_filled(value):
            return sign, as_text(value)[:MAX_SORTED_LENGTH].casefold()
        return 2 * sign, 0


@dataclass
class Row:
    schedule: str
    job: Job
    item: Fields
    is_large: bool
    rank: tuple[int, Any] = (0, 0)


@dataclass
class ItemPage:
    sources: list[Source]
    unread_schedules: int
    """How many more schedules match, but were not reached within the limits."""
    rows: list[Row] = field(default_factory=list)
    read: int = 0
    matched: int = 0
    """How many of the items that were read pass the filter."""
    cut_at: str | None = None
    """The schedule in which the time ran out."""
    is_counted: bool = True
    """False if reading stopped at the page's end, as it does without a filter or an order."""

    @property
    def stored(self) -> int:
        return sum(each.items for each in self.sources)


def search(
    db: Database, glob: str, wanted: ItemFilter, order: Order | None, offset: int
) -> ItemPage:
    page, end = _find_schedules(db, glob), min(offset + PAGE_SIZE, MAX_ROWS)
    kept: list[Row] = []
    deadline = monotonic() + MAX_SECONDS_FOR_ITEMS
    for source, job, lines in latest.iter_batches(db, page.sources):
        if page.read >= MIN_ITEMS and monotonic() > deadline:
            page.cut_at = source.schedule
            break
        rows = list(_rows(source, job, lines, wanted, order))
        page.read, page.matched = page.read + len(lines), page.matched + len(rows)
        first = heapq.nlargest if order and order.descending else heapq.nsmallest
        kept = first(end, kept + rows, key=attrgetter("rank"))  # ties keep their order
        for row in filter(attrgetter("is_large"), kept):
            row.item, row.is_large = _shortened(row, order), False
        if page.matched > end and not (wanted or order):
            page.is_counted = False
            break
    page.rows = kept[offset:]
    return page


def _find_schedules(db: Database, glob: str) -> ItemPage:
    deadline = monotonic() + MAX_SECONDS_FOR_SCHEDULES
    with db.read() as tx:
        names = globs.matching(tx, glob)
    sources = []
    for source in latest.iter_sources(db, names[: latest.MAX_SCHEDULES]):
        sources.append(source)
        if len(sources) % latest.SCHEDULES_PER_READ == 0 and monotonic() > deadline:
            break
    return ItemPage(sources, len(names) - len(sources))


def _rows(
    source: Source, job: Job, lines: Sequence[str], wanted: ItemFilter, order: Order | None
) -> Iterator[Row]:
    added = source.added_fields(job)
    for line, item in wanted.parse_passing(lines, added):
        row = Row(source.schedule, job, item, is_large=len(line) > MAX_VALUE_LENGTH)
        if order and order.field == KEY_FIELD:
            row.rank = order.rank(" ".join(key_texts(item, job.spec.key_fields)))
        elif order:
            row.rank = order.rank(added.get(order.field) or value_at(item, order.field))
        yield row


def _shortened(row: Row, order: Order | None) -> Fields:
    """Keep only what a table can show. An item may have 4MB."""
    names = [*islice(row.item, MAX_FIELDS + 1), *row.job.spec.key_fields]
    short = {}
    for name in [*names, order.field] if order else names:
        if (value := value_at(row.item, name)) is not None:
            text = as_text(value)
            is_long = len(text) > MAX_VALUE_LENGTH
            short[name[:MAX_VALUE_LENGTH]] = text[:MAX_VALUE_LENGTH] if is_long else value
    return short
