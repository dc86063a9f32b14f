"""Combines the Scrapy stats of a job's attempts."""

import re
from collections.abc import Sequence
from typing import Any

from crawlplatform.protocol import MAX_STATS, Stats


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


LOWEST = _word("min|minimum|^start_time$")
HIGHEST = _word("max|maximum|peak|^memusage|^finish_time$")
RATE = _word("per_(second|minute|hour)|rate|ratio|avg|average|mean|median|percent|coverage")
# These count events, although their names have one of the words above.
COUNTER = re.compile(r"max_reached$|_count(/|$)")


def combine(attempts: Sequence[Stats]) -> Stats:
    """Sum the counters. A value that is not a number is taken from the last attempt that has it."""
    values: dict[str, list[Any]] = {}
    for stats in attempts:
        for name, value in stats.items():
            if name in values or len(values) < 2 * MAX_STATS:
                values.setdefault(name, []).append(value)
    return {
        name: _combine(name, found)
        for name, found in sorted(values.items())
        if len(found) == 1 or COUNTER.search(name) or not RATE.search(name)
    }


def _combine(name: str, values: list[Any]) -> Any:
    are_numbers = all(type(value) in (int, float) for value in values)
    are_times = name in ("start_time", "finish_time") and all(type(v) is str for v in values)
    if not (are_numbers or are_times):
        return values[-1]
    if COUNTER.search(name):
        return sum(values)
    if LOWEST.search(name):
        return min(values)
    return max(values) if HIGHEST.search(name) else sum(values)
