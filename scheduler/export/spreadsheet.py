"""CSV that is safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import closing

from scheduler.export.table import Column, ItemTable, Source, as_texts

MEDIA_TYPE = "text/csv; charset=utf-8"
# This includes the full-width signs, which some locales read as the plain ones.
FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
FORMULA_AFTER_NUL = re.compile(f"\0(?:{FORMULA.pattern})")
NEEDS_QUOTES = ',"\r\n'


def write(source: Source, *, bom: bool = False) -> Iterator[bytes]:
    with closing(ItemTable(source)) as table:
        yield from table.find_columns()
        if table.columns:
            yield (codecs.BOM_UTF8 if bom else b"") + _encode([[name] for name in table.columns])
            yield from map(_encode, table.batches())


def _encode(columns: Sequence[Column]) -> bytes:
    """Write rows as the csv module does. That module is slower, as it tests each character."""
    cells = list(map(_cells, columns))
    if len(cells) == 1:  # an empty line would not be read as a row
        cells = [[text or '""' for text in cells[0]]]
    return "\r\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode()


def _cells(values: Column) -> list[str]:
    """Most columns have no cell that needs care, which one search of all their text shows."""
    texts = as_texts(values, null="")
    joined = "\0" + "\0".join(texts)  # no cell has a NUL any more
    if FORMULA_AFTER_NUL.search(joined):
        texts = [f"'{text}" if _is_formula(text) else text for text in texts]
        joined = "\0" + "\0".join(texts)
    if any(character in joined for character in NEEDS_QUOTES):
        escaped = joined[1:].replace('"', '""').split("\0")
        texts = [
            f'"{text}"' if '"' in text or "," in text or "\n" in text or "\r" in text else text
            for text in escaped
        ]
    return texts


def _is_formula(text: str) -> bool:
    return bool(FORMULA.match(text)) and not NEGATIVE_NUMBER.fullmatch(text)
