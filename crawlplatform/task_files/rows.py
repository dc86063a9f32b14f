"""The rows of a text file or a workbook, each with its line number and its cells as text."""

import codecs
import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO, Any

from crawlplatform.errors import InvalidError

Row = tuple[int, list[str]]

LONGEST_LINE = 2**20
SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"  # for one column, in which a comma is part of a URL
TITLE_ROWS = 20
AS_TEXT = re.compile(r'="(.*)"')  # how an export keeps Excel from dropping zeros
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))


def text_lines(file: IO[bytes]) -> Iterator[str]:
    text = io.TextIOWrapper(file, _encoding(file), newline=None)
    try:
        while line := text.readline(LONGEST_LINE):
            if "\0" in line or len(line) == LONGEST_LINE:
                raise InvalidError("this is not a text file with a task on each line")
            yield (
                "\n" if line.startswith("```") else line.translate(INVISIBLE)
            )  # pasted from a chat
    except UnicodeError:
        raise InvalidError("its encoding cannot be read; save it as UTF-8") from None


def _encoding(file: IO[bytes]) -> str:
    if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        file.seek(0)
        return "utf-16"
    file.seek(0)
    good = bad = 0
    for text in codecs.iterdecode(iter(lambda: file.read(2**16), b""), "utf-8", "surrogateescape"):
        wide = "" if text.isascii() else re.sub(r"[\x00-\x7f]+", "", text)
        bad += (broken := len(re.findall(r"[\udc80-\udcff]", wide)))
        good += len(wide) - broken
    file.seek(0)
    # The latter is what Excel calls CSV, in western Europe and the Americas.
    return "utf-8" if good >= bad else "cp1252"


def text_rows(
    lines: Iterable[str], sample: list[str], is_heading: Callable[[str], bool]
) -> Iterator[Row]:
    stated = re.fullmatch(r'"?sep=(.)"?\s*', sample[0]) if sample else None
    separator = stated[1] if stated else _separator(sample, is_heading)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in islice(reader, bool(stated), None):
            yield reader.line_num, [AS_TEXT.sub(r"\1", cell.strip()).strip() for cell in cells]
    except csv.Error:
        raise InvalidError(
            f"line {reader.line_num}: a quote is out of place, or is not closed"
        ) from None


def _separator(sample: list[str], is_heading: Callable[[str], bool]) -> str:
    """The one that sets the key's heading apart or, failing that, cuts the lines most evenly."""

    def frees_heading(separator: str) -> bool:
        cut = (line.split(separator) for line in sample[:TITLE_ROWS] if separator in line)
        return any(is_heading(cell.strip().strip('"')) for cells in cut for cell in cells)

    best = max(SEPARATORS, key=lambda each: (frees_heading(each), _fit(each, sample)))
    return best if frees_heading(best) or _fit(best, sample)[0] else NO_SEPARATOR


def _fit(separator: str, sample: list[str]) -> tuple[int, int]:
    """How many lines it cuts into the commonest number of cells, and that number."""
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
        filled = [
            each for each in book.worksheets if each.sheet_state == "visible" and _has_rows(each)
        ]
        if len(filled) > 1:
            names = ", ".join(sheet.title for sheet in filled)
            raise InvalidError(f"it has several sheets, {names}; keep the one with the tasks")
        for sheet in filled:
            yield from enumerate(([*map(_shown, row)] for row in sheet.iter_rows()), 1)
    except InvalidError:
        raise
    except Exception as error:  # zipfile's, the XML parser's, and many of openpyxl's own
        raise InvalidError("it is not a workbook that can be read; save it as CSV") from error


def _has_rows(sheet: Any) -> bool:
    sheet.reset_dimensions()  # which some programs state wrongly
    return any(any(each is not None for each in row) for row in sheet.iter_rows(values_only=True))


def _shown(cell: Any) -> str:
    """As the sheet shows it, where that is what makes an id: 42 in the format 00-000 is 00-042."""
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return "" if value is None else str(value).translate(INVISIBLE).strip()
    if value >= 1e15:  # beyond which Excel has dropped digits
        return f"{value:.14E}"
    form, digits = re.sub(r'[\\"]', "", cell.number_format or ""), str(int(value))
    if not re.fullmatch(r"0[0 -]*", form) or len(digits) > form.count("0") or value < 0:
        return digits
    return form.replace("0", "{}").format(*digits.zfill(form.count("0")))
