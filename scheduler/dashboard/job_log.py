"""Reads the part of a job's log that a page shows."""

import codecs
import re
from dataclasses import dataclass

from scheduler.store.database import Database
from scheduler.store.results import logs
from scheduler.store.tables import Job

MAX_BYTES = 48 * 1024
MAX_PARTIAL_LINE_BYTES = 1024
LEVEL = re.compile(r"\S+ \S+ \[[^\]]*\] (WARNING|ERROR|CRITICAL):")


@dataclass(frozen=True)
class Excerpt:
    start: int
    end: int
    lines: list[tuple[str, str]]
    """Pairs of a level and a line. The level is empty unless it is a warning or worse."""
    earlier: int
    """Where the previous page ends, or 0. Pages overlap, so a line that is cut is not lost."""


def excerpt(db: Database, job: Job, *, first: int, end: int) -> Excerpt:
    """Read up to ``MAX_BYTES`` that end at ``end``, not before ``first``, in whole characters."""
    end = min(end, job.log_size)
    start, data = min(max(first, end - MAX_BYTES), end), b""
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
    earlier = end - MAX_BYTES + MAX_PARTIAL_LINE_BYTES if end > MAX_BYTES else 0
    shown = list(zip(levels, lines, strict=True))
    return Excerpt(start, start + len(data) - unfinished, shown, earlier)
