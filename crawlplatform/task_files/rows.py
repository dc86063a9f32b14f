"""Reads the rows of a text file or a workbook, each with its line number and its cells as text."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any

from crawlplatform.errors import InvalidError
from crawlplatform.task_files.encoding import MAX_LINE_LENGTH, UNDECODED_BYTE

Row = tuple[int, list[str]]

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"  # for a file with one column, where a comma is part of a URL
TITLE_ROWS = 20
TEXT_FORMULA = re.compile(r'="(.*)"')  # exports write this so that Excel keeps leading zeros
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))


def text_lines(file: IO[bytes], encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(file, encoding, "surrogateescape", newline=None)
    advice = "set encoding to the right one, or save it as UTF-8"
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), 1):
            if "\0" in line or len(line) == MAX_LINE_LENGTH:
                hint = "; if it is UTF-16, set encoding to utf-16" if "\0" in line else ""
                raise InvalidError(f"this is not a text file with a task on each line{hint}")
            if not line.isascii() and UNDECODED_BYTE.search(line):
                raise InvalidError(f"line {number}: it is not {encoding}; {advice}")
            line = line.translate(INVISIBLE)
            yield "\n" if line.startswith("```") else line  # a fence, pasted from a chat
    except UnicodeError:
        raise InvalidError(f"it is not {encoding}; {advice}") from None


def text_rows(
    lines: Iterable[str], sample: list[str], is_heading: Callable[[str], bool]
) -> Iterator[Row]:
    stated = re.fullmatch(r'"?sep=(.)"?\s*', sample[0]) if sample else None
    separator = stated[1] if stated else _separator(sample, is_heading)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in islice(reader, bool(stated), None):
            yield reader.line_num, [TEXT_FORMULA.sub(r"\1", cell.strip()).strip() for cell in cells]
    except csv.Error:
        raise InvalidError(
            f"line {reader.line_num}: a quote is out of place, or is not closed"
        ) from None


def _separator(sample: list[str], is_heading: Callable[[str], bool]) -> str:
    """Prefer the separator that splits off the key's heading, and then the most even one."""

    def splits_off_heading(separator: str) -> bool:
        cut = (line.split(separator) for line in sample[:TITLE_ROWS] if separator in line)
        return any(is_heading(cell.strip().strip('"')) for cells in cut for cell in cells)

    best = max(SEPARATORS, key=lambda each: (splits_off_heading(each), _fit(each, sample)))
    return best if splits_off_heading(best) or _fit(best, sample)[0] else NO_SEPARATOR


def _fit(separator: str, sample: list[str]) -> tuple[int, int]:
    """Return how many lines split into the commonest number of cells, and that number."""
    lines = [line for line in sample if line.strip()]
    try:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
    except csv.Error:
        return 0, 0
    cut = widths.total() - widths[1]
    if not cut or (cut < widths[1] and all("://" in line for line in lines if separator in line)):
        return 0, 0
    return max((count, width) for width, count in widths.items() if width > 1)


def sheet_rows(file: IO[bytes]) -> Iterator[Row]:
    try:
        import openpyxl
    except ImportError:
        raise InvalidError(
            '.xlsx needs `pip install "crawlplatform[xlsx]"`; or save it as CSV'
        ) from None
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
        filled = list(filter(_has_rows, visible))
        if len(filled) > 1:
            names = ", ".join(sheet.title for sheet in filled)
            raise InvalidError(f"it has several sheets, {names}; keep the one with the tasks")
        for sheet in filled:
            yield from enumerate(([*map(_cell_text, row)] for row in sheet.iter_rows()), 1)
    except InvalidError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds
        raise InvalidError("it is not a workbook that can be read; save it as CSV") from error


def _has_rows(sheet: Any) -> bool:
    sheet.reset_dimensions()  # some programs record them wrongly
    return any(any(each is not None for each in row) for row in sheet.iter_rows(values_only=True))


def _cell_text(cell: Any) -> str:
    """Apply the number format where it is part of an id: 42 in the format 00-000 is 00-042."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return "" if value is None else str(value).translate(INVISIBLE).strip()
    if value >= 1e15:  # Excel has dropped digits from a number this large
        return f"{value:.14E}"
    form, digits = re.sub(r'[\\"]', "", cell.number_format or ""), str(int(value))
    if not re.fullmatch(r"0[0 -]*", form) or len(digits) > form.count("0") or value < 0:
        return digits
    return form.replace("0", "{}").format(*digits.zfill(form.count("0")))
