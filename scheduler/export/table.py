"""Items as rows. They are read twice, since the columns must be known before the first row."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

MAX_COLUMNS = 1000
REST = "_rest"  # the column of the fields that there is no room for

_json = json.JSONEncoder(ensure_ascii=False).encode

Source = Callable[[], Iterable[Sequence[str]]]


class ColumnType(Enum):
    EMPTY = auto()
    BOOLEAN = auto()
    WHOLE = auto()
    LONG = auto()
    """Whole, and too large for a float to hold exactly."""
    NUMBER = auto()
    TEXT = auto()


WIDER = {
    frozenset({ColumnType.WHOLE, ColumnType.LONG}): ColumnType.LONG,
    frozenset({ColumnType.WHOLE, ColumnType.NUMBER}): ColumnType.NUMBER,
}


class ItemRows:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.columns: dict[str, ColumnType] = {}
        self._is_crowded = False
        for batch in source():
            for line in batch:
                self._survey(_parse(line))
        if self._is_crowded:
            self.columns[REST] = ColumnType.TEXT

    def batches(self) -> Iterator[list[list[Any]]]:
        for batch in self._source():
            yield [self._row(_parse(line)) for line in batch]

    def _survey(self, item: dict[str, Any]) -> None:
        for name, value in item.items():
            if (
                name != REST
                and name.isprintable()
                and (name in self.columns or len(self.columns) < MAX_COLUMNS)
            ):
                self.columns[name] = _widen(self.columns.get(name, ColumnType.EMPTY), _kind(value))
            else:
                self._is_crowded = True

    def _row(self, item: dict[str, Any]) -> list[Any]:
        row = [item.pop(name, None) for name in self.columns if name != REST]
        return [*row, item or None] if self._is_crowded else row


def as_text(value: Any) -> str:
    """NUL and lone surrogates, which few readers can take, become their JSON escapes."""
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


def _kind(value: Any) -> ColumnType:
    match value:
        case None:
            return ColumnType.EMPTY
        case bool():
            return ColumnType.BOOLEAN
        case int() if abs(value) < 2**63:
            return ColumnType.WHOLE if abs(value) <= 2**53 else ColumnType.LONG
        case float():
            return ColumnType.NUMBER
    return ColumnType.TEXT


def _widen(known: ColumnType, new: ColumnType) -> ColumnType:
    if new in (known, ColumnType.EMPTY):
        return known
    return new if known == ColumnType.EMPTY else WIDER.get(frozenset({known, new}), ColumnType.TEXT)
