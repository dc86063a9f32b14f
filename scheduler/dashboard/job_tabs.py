"""Reads as much of a job's items and log as fits on its page."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass

from scheduler.policy.fields import Fields, parse
from scheduler.store.database import Database
from scheduler.store.results import items, logs
from scheduler.store.tables import Job

ITEMS_PER_PAGE = 50
MAX_COLUMNS = 30
MAX_LOG_BYTES = 48 * 1024
MAX_PARTIAL_LINE_BYTES = 1024
LEVEL = re.compile(r"\S+ \S+ \[[^\]]*\] (WARNING|ERROR|CRITICAL):")


@dataclass(frozen=True)
class ItemTable:
    columns: list[str]
    hidden_columns: int
    rows: list[tuple[int, Fields]]
    next: int | None


def item_table(db: Database, job: Job, first: int) -> ItemTable:
    with db.read() as tx:
        lines = items.bounded_page(tx, job, first, ITEMS_PER_PAGE)
    rows = [(serial, parse(line)) for serial, line in lines]
    names = Counter(name for _, item in rows for name in item)
    columns = [name for name, _ in names.most_common(MAX_COLUMNS)]
    next_cursor = rows[-1][0] + 1 if rows and rows[-1][0] + 1 < job.next_serial else None
    return ItemTable(columns, len(names) - len(columns), rows, next_cursor)


@dataclass(frozen=True)
class LogExcerpt:
    start: int
    end: int
    lines: list[tuple[str, str]]
    """Pairs of a level and a line. The level is empty unless it is a warning or worse."""
    earlier: int
    """Where the previous page ends, or 0. Pages overlap, so a line that is cut is not lost."""


def log_excerpt(db: Database, job: Job, *, first: int, end: int) -> LogExcerpt:
    """Read at most the last ``MAX_LOG_BYTES`` from ``first`` to ``end``, in whole characters."""
    end = min(end, job.log_size)
    start, data = min(max(first, end - MAX_LOG_BYTES), end), b""
    with db.read() as tx:
        while start + len(data) < end and (chunk := logs.read(tx, job, start + len(data))):
            data += chunk
    data = data[: end - start]
    if start > first:
        partial_line = data.find(b"\n", 0, MAX_PARTIAL_LINE_BYTES) + 1
        start, data = start + partial_line, data[partial_line:]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    lines = decoder.decode(data).splitlines(keepends=True)
    levels = (match[1].lower() if (match := LEVEL.match(line)) else "" for line in lines)
    unfinished = len(decoder.getstate()[0])
    earlier = end - MAX_LOG_BYTES + MAX_PARTIAL_LINE_BYTES if end > MAX_LOG_BYTES else 0
    shown = list(zip(levels, lines, strict=True))
    return LogExcerpt(start, start + len(data) - unfinished, shown, earlier)
