"""Turns items into columns. All items are read before the first row, to know the columns.

The work is done a column of a batch at a time, with calls that loop in C, because a step of Python
for each cell would take most of an export's time.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import reduce
from itertools import chain, repeat
from types import NoneType
from typing import Any

from pydantic_core import from_json

from scheduler.export.spool import Spool

MAX_COLUMNS = 1000
REST_COLUMN = "_rest"  # holds the fields that get no column of their own

_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
SEPARATOR = "\0"
ENCODED_SEPARATOR = f", {_json(SEPARATOR)}, "

Source = Callable[[], Iterable[Sequence[str]]]
Column = list[Any]


class ColumnType(Enum):
    EMPTY = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    BIG_INTEGER = auto()
    """An integer that is too large for a float to hold exactly."""
    FLOAT = auto()
    TEXT = auto()


WIDER = {
    frozenset({ColumnType.INTEGER, ColumnType.BIG_INTEGER}): ColumnType.BIG_INTEGER,
    frozenset({ColumnType.INTEGER, ColumnType.FLOAT}): ColumnType.FLOAT,
}
TYPES = {NoneType: ColumnType.EMPTY, bool: ColumnType.BOOLEAN, float: ColumnType.FLOAT}
NESTED: set[type] = {list, dict}


class ItemTable:
    def __init__(self, source: Source) -> None:
        self._source, self._spool = source, Spool()
        self.columns: dict[str, ColumnType] = {}
        self._has_rest_column = False

    def find_columns(self) -> Iterator[bytes]:
        """Read the items, and yield an empty chunk of the file for each batch.

        Between chunks, the server can serve other callers, or stop if this one has gone.
        """
        for lines in self._source():
            self._spool.add((len(lines), self._split(lines)))
            yield b""
        if self._has_rest_column:
            self.columns[REST_COLUMN] = ColumnType.TEXT

    def batches(self) -> Iterator[list[Column]]:
        """Yield each batch's columns, or none if it has no items. Nested values are JSON text."""
        names = list(self.columns)
        batches: Iterable[tuple[int, dict[str, Column]]] = self._spool
        if not self._spool.has_all:
            batches = ((len(lines), self._split(lines)) for lines in self._source())
        for count, found in batches:
            yield [found.get(name) or [None] * count for name in names] if count else []

    def close(self) -> None:
        self._spool.close()

    def _split(self, lines: Sequence[str]) -> dict[str, Column]:
        items, found, has_rest = _parse_all(lines), {}, False
        for name in dict.fromkeys(chain.from_iterable(items)):
            if self._may_have_column(name):
                found[name] = self._add(name, list(map(dict.get, items, repeat(name))))
            else:
                has_rest = self._has_rest_column = True
        if has_rest:
            rest = [{name: item[name] for name in item if name not in found} for item in items]
            found[REST_COLUMN] = _as_json([each or None for each in rest], NESTED)
        return found

    def _may_have_column(self, name: str) -> bool:
        has_room = name in self.columns or len(self.columns) < MAX_COLUMNS
        return has_room and name != REST_COLUMN and name.isprintable()

    def _add(self, name: str, values: Column) -> Column:
        classes = set(map(type, values))
        types = (_type_of(each, values) for each in classes)
        self.columns[name] = reduce(_widen, types, self.columns.get(name, ColumnType.EMPTY))
        return values if classes.isdisjoint(NESTED) else _as_json(values, NESTED)


def as_texts(values: Column, null: str | None) -> list[Any]:
    """Return a column's values as text, with ``null`` in place of None."""
    classes = set(map(type, values))
    if not classes <= {str, NoneType}:
        values = _as_json(values, classes - {str, NoneType})
    if not _is_plain("".join(filter(None, values))):
        values = [value and escape(value) for value in values]
    if NoneType in classes and null is not None:
        values = [null if value is None else value for value in values]
    return values


def escape(text: str) -> str:
    """Escape NUL and lone surrogates as JSON does, because few readers accept them."""
    return text.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()


def _is_plain(text: str) -> bool:
    return "\0" not in text and (text.isascii() or escape(text) == text)


def _parse_all(lines: Sequence[str]) -> list[dict[str, Any]]:
    try:
        items = [from_json(line, cache_strings="keys") for line in lines]
    except ValueError:  # the quicker parser also refuses lone surrogates and deep nesting
        items = list(map(_parse, lines))
    if set(map(type, items)) == {dict}:
        return items
    return [item if isinstance(item, dict) else {"value": item} for item in items]


def _parse(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return line


def _as_json(values: Column, classes: set[type]) -> Column:
    """Replace the values that have one of these classes by their JSON."""
    chosen = [value for value in values if type(value) in classes]
    if len(chosen) == len(values):
        return _all_as_json(values)
    converted = iter(_all_as_json(chosen))
    return [next(converted) if type(value) in classes else value for value in values]


def _all_as_json(values: Column) -> list[str]:
    """Encode values that are not text in one call, since a call costs more than a small value."""
    separated: Column = [SEPARATOR] * (2 * len(values) - 1)
    separated[::2] = values
    texts = _json(separated)[1:-1].split(ENCODED_SEPARATOR)
    # There are more parts if a value has the separator in it.
    return texts if len(texts) == len(values) else list(map(_json, values))


def _type_of(kind: type, values: Column) -> ColumnType:
    """Return the type of those of the values that have this class."""
    if kind is not int:
        return TYPES.get(kind, ColumnType.TEXT)
    largest = max(map(abs, [value for value in values if type(value) is int]))
    if largest >= 2**63:
        return ColumnType.TEXT
    return ColumnType.INTEGER if largest <= 2**53 else ColumnType.BIG_INTEGER


def _widen(known: ColumnType, new: ColumnType) -> ColumnType:
    if new in (known, ColumnType.EMPTY):
        return known
    return new if known == ColumnType.EMPTY else WIDER.get(frozenset({known, new}), ColumnType.TEXT)
