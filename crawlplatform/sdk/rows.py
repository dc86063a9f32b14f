"""Turns the API's lines into flat rows, which ``pandas.DataFrame`` or ``csv`` takes as they are."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

Row = dict[str, Any]
ChangeKind = Literal["new", "changed", "gone", "missing"]


class Change(TypedDict):
    """One field of an item that is new, changed or gone."""

    schedule: NotRequired[str]
    """Only in the changes of a glob."""
    change: ChangeKind
    key: Any
    field: str | None
    old: Any
    new: Any


def of_change(line: Mapping[str, Any]) -> Iterator[Change]:
    key = tuple(key) if isinstance(key := line["key"], list) else key  # a list cannot be grouped by
    for field, (old, new) in (line["fields"] or {None: (None, None)}).items():
        row = Change(change=line["change"], key=key, field=field, old=old, new=new)
        yield {"schedule": line["schedule"], **row} if "schedule" in line else row


def of_entry(line: Mapping[str, Any]) -> Row:
    """Flatten an entry of a history or a feed. What is said about the item gets an underscore."""
    about = {f"_{name}": value for name, value in line.items() if name != "item"}
    return with_times((line["item"] or {}) | about)


def of_history(line: Mapping[str, Any]) -> Row:
    return of_entry(line) | {"_present": line["item"] is not None}


def with_times(row: Row) -> Row:
    for name in ("_as_of", "_fetched_at"):
        with suppress(KeyError, TypeError, ValueError):  # an item may have its own such field
            row[name] = datetime.fromisoformat(row[name])
    return row
