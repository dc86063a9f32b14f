"""Reads a file of tasks as people save it, in constant memory. An ambiguous column is an error."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from crawlplatform.errors import InvalidError
from crawlplatform.task_files.encoding import choose_encoding
from crawlplatform.task_files.rows import TITLE_ROWS, Row, sheet_rows, text_lines, text_rows

TaskEntry = tuple[str, dict[str, Any]]

MAX_KEY_LENGTH = 2048
MAX_DATA_BYTES = 16_384
WHOLE_LINE = "line"
SAMPLE_ROWS = 200
KEY_NAME = re.compile(
    r"(key|id|task|url|link|domain|website|site|host|apn|pin|sku|asin)s?"
    r"|parcels?[ _-]?(ids?|no\.?|num|number|#)?",
    re.IGNORECASE,
)
# These name the key only in the first column. Further right, "Owner ID" is just data.
FIRST_COLUMN_NAME = re.compile(
    r"[^\W\d]+[ _-](id|url|domain|name)s?|keywords?|name|no\.?|number", re.IGNORECASE
)
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
MARKDOWN_LINK = re.compile(r'\[[^]"]*\]\(')
TOTAL = re.compile(r"(grand |sub)?(total|sum|summe|count)([ :].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class TaskFile:
    entries: Iterator[TaskEntry]
    encoding: str | None
    """The encoding that the file is read in. A workbook has none."""


def read_tasks(file: IO[bytes], column: str = "", encoding: str = "") -> TaskFile:
    """``column`` is a heading, a number from 1 for a file without headings, or "line"."""
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK\3\4"):
        return TaskFile(_from_rows(sheet_rows(file), column), encoding=None)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InvalidError("this is an old or a locked Excel file; save it as .xlsx or CSV")
    encoding = choose_encoding(file, encoding)
    return TaskFile(_from_text(text_lines(file, encoding), column), encoding)


def _from_text(lines: Iterator[str], column: str) -> Iterator[TaskEntry]:
    sample = list(islice(lines, SAMPLE_ROWS))
    first = next((line.strip() for line in sample if _has_content(line)), "")
    lines = chain(sample, lines)
    if column == WHOLE_LINE:
        return _from_rows(((n, [line.strip()]) for n, line in enumerate(lines, 1)), "1")
    if first.startswith(("{", "[")) and not MARKDOWN_LINK.match(first):
        return _from_json(lines, column)
    rows = text_rows(lines, sample, is_heading=lambda cell: bool(_key_candidates([cell], column)))
    return _from_rows(rows, column)


def _validate(key: object, data: dict[str, Any], where: str) -> TaskEntry:
    if isinstance(key, bool) or not isinstance(key, str | int):
        raise InvalidError(f"{where}: its key must be text or a whole number")
    if not (text := str(key).strip()):
        raise InvalidError(f"{where}: it has no key; fill that in, or remove the row")
    if len(text) > MAX_KEY_LENGTH or re.search(r"[\x00-\x1f\ud800-\udfff]", text):
        raise InvalidError(f"{where}: a key is one line of up to {MAX_KEY_LENGTH:,} characters")
    others = json.dumps(data, ensure_ascii=False)
    if re.search(r"[\ud800-\udfff]", others):
        raise InvalidError(f"{where}: it holds half of a surrogate pair; send valid Unicode")
    if len(others.encode()) > MAX_DATA_BYTES:
        raise InvalidError(f"{where}: its other columns are over {MAX_DATA_BYTES // 1024}KB")
    return text, data


def entry_from_json(value: object, column: str, where: str) -> TaskEntry:
    """Read a task from JSON: either a key, or an object that has one."""
    if not isinstance(value, dict):
        return _validate(value, {}, where)
    name = list(value)[_key_column(list(value), column, where)]
    return _validate(value[name], {key: each for key, each in value.items() if key != name}, where)


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(("# ", "// "))


def _from_json(lines: Iterable[str], column: str) -> Iterator[TaskEntry]:
    for number, line in enumerate(lines, 1):
        if _has_content(line):
            try:
                value = json.loads(line, parse_constant=lambda _: None)
            except (ValueError, RecursionError):
                raise InvalidError(
                    f"line {number}: it is not JSON; put one task on each line"
                ) from None
            for each in value if isinstance(value, list) else [value]:
                yield entry_from_json(each, column, f"line {number}")


def _from_rows(rows: Iterable[Row], column: str) -> Iterator[TaskEntry]:
    filled = (row for row in rows if any(row[1][1:]) or _has_content("".join(row[1])))
    if not (sample := list(islice(filled, SAMPLE_ROWS))):
        return
    skipped, names, at = _find_header(sample, column)
    where = key = ""
    for number, cells in chain(sample[skipped:], filled):
        if cells[: len(names)] == names and names:  # a repeated header, from joining files
            continue
        where, key = f"line {number}", cells[at] if at < len(cells) else ""
        if any(cells[len(names) :]) and names:
            raise InvalidError(f"{where}: it has more cells than headings; check its quotes")
        if not key and names:
            raise InvalidError(
                f"{where}: it has no key under {names[at][:40]!r}; fill that in, remove the row, "
                "or set column to another heading"
            )
        if ROUNDED.fullmatch(key):
            raise InvalidError(f"{where}: a spreadsheet has rounded {key}; format the ids as text")
        labels = names or [""] * len(cells)
        others = {labels[n] or str(n + 1): cell for n, cell in enumerate(cells) if n != at and cell}
        yield _validate(key, others, where)
    earlier = [cells[at] for _, cells in sample[skipped:-1] if at < len(cells)]
    if not column and _is_footer(key, earlier):
        raise InvalidError(
            f"{where}: {key[:40]!r} looks like a total or a footer; remove it, or set column"
        )


def _is_footer(last: str, earlier: list[str]) -> bool:
    only_sentence = last.count(" ") > 1 and earlier and not any(" " in key for key in earlier)
    return bool(only_sentence or TOTAL.fullmatch(last))


def _find_header(sample: list[Row], column: str) -> tuple[int, list[str], int]:
    """Return the number of rows before the first task, the headings, and the key's column."""
    if re.fullmatch(r"[1-9][0-9]{0,3}", column):
        return 0, [], int(column) - 1
    width = Counter(sum(map(bool, cells)) for _, cells in sample[::-1]).most_common(1)[0][0]
    task_shape = _shape(next(filter(None, sample[-1][1])))
    for index, (number, cells) in enumerate(sample[:TITLE_ROWS]):
        filled = [cell for cell in cells if cell]
        if _key_candidates(cells, column) and (len(filled) > 1 or width == 1):
            return index + 1, cells, _key_column(cells, column, f"line {number}")
        # this row is a task, not a title
        if len(filled) >= width and _shape(filled[0]) == task_shape:
            break
    if column:
        raise InvalidError(f"no column is headed {column[:40]!r}")
    return 0, [], _only_column(sample)


def _only_column(sample: list[Row]) -> int:
    columns = {at for _, cells in sample for at, cell in enumerate(cells) if cell}
    (number, first), rest = sample[0], sample[1:]
    if len(columns) > 1:
        raise InvalidError(
            f"line {number}: it is not clear which of the columns has the tasks; set column to its "
            f'heading, to its number if there are no headings, or to "{WHOLE_LINE}" for whole lines'
        )
    [at] = columns
    if rest and _shape(first[at]) not in {_shape(cells[at]) for _, cells in rest}:
        raise InvalidError(
            f"line {number}: {first[at][:40]!r} may be a heading or a task; set column to that "
            f"heading, or to {at + 1} if it is a task"
        )
    return at


def _shape(cell: str) -> tuple[bool, bool]:
    """A heading usually differs from the keys in having a space, or in having no digit or dot."""
    return " " in cell, bool(re.search(r"[\d.]", cell))


def _key_candidates(names: list[str], column: str) -> list[int]:
    """Return the indexes of the headings that may name the key's column."""
    if column:
        return [at for at, name in enumerate(names) if name.casefold() == column.casefold()]
    first = next((at for at, name in enumerate(names) if name), 0)
    certain = [at for at, name in enumerate(names) if KEY_NAME.fullmatch(name)]
    return certain or ([first] if names and FIRST_COLUMN_NAME.fullmatch(names[first]) else [])


def _key_column(names: list[str], column: str, where: str) -> int:
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InvalidError(f"{where}: two columns are headed {repeated[0][:40]!r}; rename one")
    exact = [at for at, name in enumerate(names) if name.lower() == "key" and not column]
    found = exact or _key_candidates(names, column)
    if len(found) != 1:
        listed = ", ".join(name[:40] for name in names[:12] if name)
        raise InvalidError(f"{where}: set column to whichever of these has the tasks: {listed}")
    return found[0]
