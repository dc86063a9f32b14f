"""Takes an item's volatile values out of its line of JSON, and puts them back byte for byte."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from scheduler.policy.changes import ALWAYS_VOLATILE
from scheduler.policy.fields import is_within, parse

BLANK = "null"
MARK = "\0volatile"
# The options with which attempts write items.
FORMAT: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}

_dump = json.JSONEncoder(**FORMAT).encode


class SplitItem(NamedTuple):
    stable: str
    """The line with null in place of each volatile value."""
    blanks: str = ""
    """The offsets of those nulls, separated by spaces."""
    values: Sequence[str] = ()
    """The volatile values, as JSON."""


@dataclass
class _Taken:
    value: Any


def removable(volatile: Sequence[str], key_fields: Sequence[str]) -> list[str]:
    """Return the volatile fields, except those that the key depends on."""

    def overlap(one: str, other: str) -> bool:
        return is_within(one, other) or is_within(other, one)

    names = sorted({*ALWAYS_VOLATILE, *volatile}, key=len)  # an object goes before its own fields
    return [name for name in names if not any(overlap(name, each) for each in key_fields)]


def split(line: str, names: Sequence[str]) -> SplitItem:
    """A line that would not come back exactly as it is stays whole."""
    for name in names:
        if name.rpartition(".")[2] in line:
            return _split(line, names)
    return SplitItem(line)


def _split(line: str, names: Sequence[str]) -> SplitItem:
    item, values = parse(line), []
    for name in names:
        _take(item, name)

    def note(taken: _Taken) -> str:
        values.append(_dump(taken.value))
        return MARK

    try:
        parts = json.dumps(item, default=note, **FORMAT).split(_dump(MARK))
    except RecursionError:
        return SplitItem(line)
    ends = accumulate(len(part) + len(BLANK) for part in parts[:-1])
    found = SplitItem(BLANK.join(parts), " ".join(str(end - len(BLANK)) for end in ends), values)
    is_exact = len(parts) == len(values) + 1 and join(*found) == line
    return found if is_exact else SplitItem(line)


def join(stable: str, blanks: str, values: Sequence[str]) -> str:
    parts, start = list[str](), 0
    for offset, value in zip(map(int, blanks.split()), values, strict=True):
        parts += (stable[start:offset], value)
        start = offset + len(BLANK)
    return "".join(parts) + stable[start:]


def _take(item: Any, name: str) -> None:
    if not isinstance(item, dict):
        return
    head, dot, rest = name.partition(".")
    if name in item:
        item[name] = _Taken(item[name])
    elif dot:
        _take(item.get(head), rest)
