"""CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from scheduler.export.table import ItemRows, Source, as_text

MEDIA_TYPE = "text/csv; charset=utf-8"
# This includes the full-width signs, which some locales read as the plain ones.
FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def write(source: Source, *, bom: bool = False) -> Iterator[bytes]:
    table = ItemRows(source)
    yield from table.find_columns()
    if table.columns:
        yield (codecs.BOM_UTF8 if bom else b"") + _encode([table.columns])
        yield from map(_encode, table.batches())


def _encode(rows: Iterable[Iterable[Any]]) -> bytes:
    csv.writer(buffer := io.StringIO()).writerows(map(_cell, row) for row in rows)
    return buffer.getvalue().encode()


def _cell(value: Any) -> str:
    text = "" if value is None else as_text(value)
    return f"'{text}" if FORMULA.match(text) and not NEGATIVE_NUMBER.fullmatch(text) else text
