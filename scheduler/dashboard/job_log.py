"""The part of a log that a page shows."""

import codecs
import re
from dataclasses import dataclass

from scheduler.store.database import Database
from scheduler.store.results import logs
from scheduler.store.tables import Job

MAX_BYTES = 48 * 1024
LONGEST_TORN = 1024
LEVEL = re.compile(r"\S+ \S+ \[[^\]]*\] (WARNING|ERROR|CRITICAL):")


@dataclass(frozen=True)
class Excerpt:
    start: int
    end: int
    lines: list[tuple[str, str]]
    """Each with its level, if that is a warning or worse."""
    earlier: int
    """Where the page before it ends, or 0. The two overlap by more than a torn line."""


def excerpt(db: Database, job: Job, *, first: int, end: int) -> Excerpt:
    """The last of the bytes from ``first`` to ``end``, in whole characters."""
    end = min(end, job.log_size)
    start, data = min(max(first, end - MAX_BYTES), end), b""
    with db.read() as tx:
        while start + len(data) < end and (piece := logs.read(tx, job, start + len(data))):
            data += piece
    data = data[: end - start]
    if start > first:
        torn = data.find(b"\n", 0, LONGEST_TORN) + 1
        start, data = start + torn, data[torn:]
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    lines = decoder.decode(data).splitlines(keepends=True)
    levels = (match[1].lower() if (match := LEVEL.match(line)) else "" for line in lines)
    unfinished = len(decoder.getstate()[0])
    earlier = end - MAX_BYTES + LONGEST_TORN if end > MAX_BYTES else 0
    shown = list(zip(levels, lines, strict=True))
    return Excerpt(start, start + len(data) - unfinished, shown, earlier)
