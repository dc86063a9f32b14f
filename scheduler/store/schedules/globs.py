"""Finds the schedules that a glob matches."""

import fnmatch
import re

from sqlalchemy import select

from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.policy import globs
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.tables import Schedule

MAX_IN_FILTER = 20_000  # each name is a parameter of a statement


def matching(tx: Transaction, glob: str) -> list[str]:
    """Return the sorted names that a glob such as "prices-*,stock" stands for.

    Each part must match, so that a misspelt one is noticed. A wildcard matches only schedules that
    exist. A plain name may also be that of a removed schedule that still has jobs.
    """
    found: set[str] = set()
    for pattern in globs.split(glob):
        if not globs.is_glob(pattern):
            series.require_for_schedule(tx, pattern)
            found.add(pattern)
        elif names := _matching_pattern(tx, pattern):
            found.update(names)
        else:
            raise NotFoundError(f"no schedule matches {pattern!r}; `crawlctl schedules` lists them")
    return sorted(found)


def for_filter(tx: Transaction, glob: str) -> list[str]:
    """Like ``matching``, for a filter of a list, where it is no error to match nothing."""
    found: set[str] = set()
    for pattern in globs.split(glob):
        found.update(_matching_pattern(tx, pattern) if globs.is_glob(pattern) else [pattern])
    if len(found) > MAX_IN_FILTER:
        raise InvalidError(f"over {MAX_IN_FILTER:,} schedules match; use a narrower glob")
    return sorted(found)


def _matching_pattern(tx: Transaction, pattern: str) -> list[str]:
    prefix = globs.WILDCARD.split(pattern, maxsplit=1)[0]
    query = select(Schedule.name).where(Schedule.name.startswith(prefix, autoescape=True))
    return list(filter(re.compile(fnmatch.translate(pattern)).match, tx.scalars(query)))
