"""Turns items into rows. It reads them twice, to know the columns before the first row."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

MAX_COLUMNS = 1000
REST_COLUMN = "_rest"  # holds the fields that get no column of their own

_json = json.JSONEncoder(ensure_ascii=False).encode

Source = Callable[[], Iterable[Sequence[str]]]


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


class ItemRows:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.columns: dict[str, ColumnType] = {}
        self._has_rest_column = False

    def find_columns(self) -> Iterator[bytes]:
        """Read the items for the first time, and yield an empty chunk of the file for each batch.

        Between chunks, the server can serve other callers, or stop if this one has gone.
        """
        for batch in self._source():
            for line in batch:
                self._add_columns(_parse(line))
            yield b""
        if self._has_rest_column:
            self.columns[REST_COLUMN] = ColumnType.TEXT

    def batches(self) -> Iterator[list[list[Any]]]:
        for batch in self._source():
            yield [self._row(_parse(line)) for line in batch]

    def _add_columns(self, item: dict[str, Any]) -> None:
        for name, value in item.items():
            if (
                name != REST_COLUMN
                and name.isprintable()
                and (name in self.columns or len(self.columns) < MAX_COLUMNS)
            ):
                self.columns[name] = _widen(
                    self.columns.get(name, ColumnType.EMPTY), _type_of(value)
                )
            else:
                self._has_rest_column = True

    def _row(self, item: dict[str, Any]) -> list[Any]:
        row = [item.pop(name, None) for name in self.columns if name != REST_COLUMN]
        return [*row, item or None] if self._has_rest_column else row


def as_text(value: Any) -> str:
    """Escape NUL and lone surrogates as JSON does, because few readers accept them."""
    text = value if isinstance(value, str) else str(value) if type(value) is int else _json(value)
    if text.isprintable():
        return text
    return text.replace("\0", "\\u0000").encode(errors="backslashreplace").decode()


def _parse(line: str) -> dict[str, Any]:
    try:
        item = json.loads(line)
    except (ValueError, RecursionError):
        item = line
    return item if isinstance(item, dict) else {"value": item}


def _type_of(value: Any) -> ColumnType:
    match value:
        case None:
            return ColumnType.EMPTY
        case bool():
            return ColumnType.BOOLEAN
        case int() if abs(value) < 2**63:
            return ColumnType.INTEGER if abs(value) <= 2**53 else ColumnType.BIG_INTEGER
        case float():
            return ColumnType.FLOAT
    return ColumnType.TEXT


def _widen(known: ColumnType, new: ColumnType) -> ColumnType:
    if new in (known, ColumnType.EMPTY):
        return known
    return new if known == ColumnType.EMPTY else WIDER.get(frozenset({known, new}), ColumnType.TEXT)
