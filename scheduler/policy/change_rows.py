"""Turns an item's change into rows that any SQL database can store."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from crawlplatform.truncation import truncate
from scheduler.policy.excerpts import as_text
from scheduler.policy.numbers import as_number

MAX_FIELDS = 1000
MAX_VALUE_LENGTH = 1000
MAX_KEY_LENGTH = 2048
UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class ChangeRow(NamedTuple):
    key: str
    change: str
    field: str | None = None
    old_value: str | None = None
    new_value: str | None = None
    old_number: float | None = None
    new_number: float | None = None

    @property
    def length(self) -> int:
        return sum(len(each) for each in self if isinstance(each, str))


def rows_of(change: dict[str, Any], key_fields: Sequence[str]) -> list[ChangeRow]:
    """``change`` is what ``diff_item`` returns."""
    key, kind = show_key(key_values(change, key_fields)), str(change["change"])
    if kind != "changed":
        return [ChangeRow(key, kind)]
    return [
        ChangeRow(key, kind, storable(name), _text(old), _text(new), _number(old), _number(new))
        for name, (old, new) in islice(change["fields"].items(), MAX_FIELDS)
    ]


def key_values(change: dict[str, Any], key_fields: Sequence[str]) -> list[Any]:
    return [change["key"]] if len(key_fields) == 1 else list(change["key"])


def show_key(values: Sequence[Any]) -> str:
    return storable(", ".join(map(as_text, values)), MAX_KEY_LENGTH)


def storable(text: str, limit: int = MAX_VALUE_LENGTH) -> str:
    """Shorten text, and escape the characters that a database or UTF-8 cannot hold."""
    text = UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text[: limit + 1])
    return truncate(text, limit)


def _text(value: Any) -> str | None:
    return None if value is None else storable(as_text(value))


def _number(value: Any) -> float | None:
    number = as_number(value)
    return float(number) if number is not None and math.isfinite(number) else None
