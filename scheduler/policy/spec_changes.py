"""Describes how a job spec differs from an earlier one."""

from collections.abc import Iterator
from typing import Any

from scheduler.policy.excerpts import excerpts
from scheduler.policy.specs import JobSpec
from scheduler.policy.units import first_few

MAX_CHANGES = 8
MAX_VALUE_LENGTH = 80


def describe_changes(old: JobSpec, new: JobSpec, ignored: set[str]) -> list[str]:
    changes = list(_compare(old.model_dump(exclude=ignored), new.model_dump(exclude=ignored)))
    return first_few(changes, MAX_CHANGES)


def _compare(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _compare(before, after, f"{prefix}{key}.")
        elif before != after:
            values = ("not set" if each is None else each for each in (before, after))
            was, now = excerpts(list(values), MAX_VALUE_LENGTH)
            yield f"{prefix}{key} was {was}, and is now {now}"
