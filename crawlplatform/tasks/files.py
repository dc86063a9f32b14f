"""Reads a file of tasks as people save it, in flat memory. It never guesses a column."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from crawlplatform.errors import InvalidError
from crawlplatform.tasks.rows import TITLE_ROWS, Row, sheet_rows, text_lines, text_rows

Entry = tuple[str, dict[str, Any]]

MAX_KEY_LENGTH = 2048
MAX_DATA_BYTES = 16_384
WHOLE_LINE = "line"
SAMPLE_ROWS = 200
KEY_NAME = re.compile(
    r"(key|task|url|link|domain|website|site|host|parcel|apn|pin|sku|asin)s?"
    r"|(.*[ _-])?(id|url|domain)s?|parcel[ _-]?(id|no\.?|number)",
    re.IGNORECASE,
)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
TOTAL = re.compile(r"(grand |sub)?(total|sum|summe|count)\b.*", re.IGNORECASE)


def read_tasks(file: IO[bytes], column: str = "") -> Iterator[Entry]:
    """``column`` is a heading, a number from 1 for a file without headings, or "line"."""
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK\3\4"):
        return _from_rows(sheet_rows(file), column)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidError("this is an old or a locked Excel file; save it as .xlsx or CSV")
    lines = text_lines(file)
    sample = list(islice(lines, SAMPLE_ROWS))
    first = next((line.strip() for line in sample if _says_something(line)), "")
    lines = chain(sample, lines)
    if column == WHOLE_LINE:
        return _from_rows(((n, [line.strip()]) for n, line in enumerate(lines, 1)), "1")
    if first.startswith(("{", "[")):
        return _from_json(lines, column)
    return _from_rows(text_rows(lines, sample, lambda cell: _is_named(cell, column)), column)


def checked(key: object, data: dict[str, Any], place: str) -> Entry:
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise InvalidError(f"{place}: its key must be text or a whole number")
    if not (text := str(key).strip()):
        raise InvalidError(f"{place}: it has no key; fill that in, or remove the row")
    if len(text) > MAX_KEY_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", text):
        raise InvalidError(f"{place}: a key is one line of up to {MAX_KEY_LENGTH:,} characters")
    if data and len(json.dumps(data)) > MAX_DATA_BYTES:
        raise InvalidError(f"{place}: its other columns are over {MAX_DATA_BYTES // 1024}KB")
    return text, data


def entry_of(value: object, column: str, place: str) -> Entry:
    """From JSON: a key, or an object that has one."""
    if not isinstance(value, dict):
        return checked(value, {}, place)
    name = list(value)[_key_column(list(value), column, place)]
    return checked(value[name], {key: each for key, each in value.items() if key != name}, place)


def _says_something(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(("# ", "// "))


def _from_json(lines: Iterable[str], column: str) -> Iterator[Entry]:
    for number, line in enumerate(lines, 1):
        if _says_something(line):
            try:
                value = json.loads(line, parse_constant=lambda _: None)
            except (ValueError, RecursionError):
                raise InvalidError(
                    f"line {number}: it is not JSON; put one task on each line"
                ) from None
            for each in value if isinstance(value, list) else [value]:
                yield entry_of(each, column, f"line {number}")


def _from_rows(rows: Iterable[Row], column: str) -> Iterator[Entry]:
    filled = (row for row in rows if any(row[1]) and not row[1][0].startswith("# "))
    if not (sample := list(islice(filled, SAMPLE_ROWS))):
        return
    skipped, names, at = _layout(sample, column)
    for number, cells in chain(sample[skipped:], filled):
        if cells[: len(names)] == names and names:  # where two files were joined
            continue
        place, key = f"line {number}", cells[at] if at < len(cells) else ""
        if any(cells[len(names) :]) and names:
            raise InvalidError(
                f"{place}: it has more cells than there are headings; check its quotes"
            )
        _refuse_accidents(key, place)
        labels = names or [""] * len(cells)
        others = {labels[n] or str(n + 1): cell for n, cell in enumerate(cells) if n != at and cell}
        yield checked(key, others, place)


def _refuse_accidents(key: str, place: str) -> None:
    if ROUNDED.fullmatch(key):
        raise InvalidError(f"{place}: a spreadsheet has rounded {key}; format the column as text")
    if TOTAL.fullmatch(key) and not re.search(r"\w\.\w", key):
        raise InvalidError(f"{place}: {key[:40]!r} looks like a total and not a task; remove it")


def _layout(sample: list[Row], column: str) -> tuple[int, list[str], int]:
    """How many rows come before the first task, the headings if any, and the key's place."""
    if column.isdecimal() and int(column) > 0:
        return 0, [], int(column) - 1
    width = Counter(sum(map(bool, cells)) for _, cells in sample[::-1]).most_common(1)[0][0]
    for index, (number, cells) in enumerate(sample[:TITLE_ROWS]):
        filled = [cell for cell in cells if cell]
        named = any(_is_named(cell, column) for cell in filled)
        if named and (len(filled) > 1 or width == 1):
            return index + 1, cells, _key_column(cells, column, f"line {number}")
        if not _may_be_title(filled, width):
            break
    if column:
        raise InvalidError(f"no column is headed {column!r}")
    return 0, [], _only_column(sample)


def _may_be_title(cells: list[str], width: int) -> bool:
    return len(cells) < width or " " in cells[0] or cells[0].isalpha()


def _only_column(sample: list[Row]) -> int:
    places = {at for _, cells in sample for at, cell in enumerate(cells) if cell}
    (number, first), rest = sample[0], sample[1:]
    if len(places) > 1:
        raise InvalidError(
            f"line {number}: it is not clear which of the columns has the tasks; set column to its "
            f'heading, to its number if there are no headings, or to "{WHOLE_LINE}" for whole lines'
        )
    [at] = places
    if rest and _shape(first[at]) not in {_shape(cells[at]) for _, cells in rest}:
        raise InvalidError(
            f"line {number}: {first[at][:40]!r} may be a heading or a task; set column to that "
            f"heading, or to {at + 1} if it is a task"
        )
    return at


def _shape(cell: str) -> tuple[bool, bool]:
    return " " in cell, bool(re.search(r"[\d.]", cell))


def _is_named(heading: str, column: str) -> bool:
    return heading.casefold() == column.casefold() if column else bool(KEY_NAME.fullmatch(heading))


def _key_column(names: list[str], column: str, place: str) -> int:
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InvalidError(f"{place}: two columns are headed {twice[0][:40]!r}; rename one")
    exact = [at for at, name in enumerate(names) if name.lower() == "key" and not column]
    found = exact or [at for at, name in enumerate(names) if _is_named(name, column)]
    if len(found) != 1:
        listed = ", ".join(name[:40] for name in names[:12] if name)
        raise InvalidError(f"{place}: set column to whichever of these has the tasks: {listed}")
    return found[0]
