"""Prints results as text, tables or JSON. Scraped text never acts as markup or a terminal code."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from crawlplatform.errors import InvalidError

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
COLOURS = {
    **dict.fromkeys(["succeeded", "complete", "active", "ready", "ok", "sent", "healthy"], "green"),
    **dict.fromkeys(["failed", "missed", "dead", "error", "failing"], "red"),
    **dict.fromkeys(["partial", "skipped", "paused", "cancelled", "warning"], "yellow"),
    **dict.fromkeys(["cached", "late", "gaps"], "yellow"),
    **dict.fromkeys(["queued", "running", "pending"], "cyan"),
}


def printable(text: str) -> str:
    return CONTROL.sub(lambda match: _escape(ord(match[0])), text)


def _escape(code: int) -> str:
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"


def show(data: Any, text: str, *, as_json: bool) -> None:
    print(json.dumps(data, indent=2) if as_json else printable(text), flush=True)


def show_note(text: str) -> None:
    """Print a note for the user on standard error, apart from the command's result."""
    print(printable(text), file=sys.stderr, flush=True)


def show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        show_note(f"Warning: {warning}")


def show_table(
    results: list[Any], headers: Sequence[str], rows: Iterable[Sequence[object]], *, as_json: bool
) -> None:
    if as_json or not results:
        show({"results": results}, "There are none.", as_json=as_json)
        return

    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # Only the last column wraps, so that an id can always be copied whole.
    columns = [Column(header, no_wrap=True) for header in headers[:-1]]
    table = Table(*columns, Column(headers[-1], overflow="fold"), box=None, pad_edge=False)
    for row in rows:
        cells = ("" if cell is None else printable(str(cell)) for cell in row)
        table.add_row(*(Text(cell, COLOURS.get(cell, "")) for cell in cells))
    Console(width=None if sys.stdout.isatty() else 240).print(table)


def save(pieces: Iterable[bytes], path: Path | None) -> None:
    """Write to standard output, or to a file. A broken download leaves the file as it was."""
    if path is None:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        partial.replace(path)
    except OSError as error:
        raise InvalidError(f"{path} cannot be written: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def local_time(moment: str | None) -> str:
    """Format a time from the API in the user's own time zone."""
    return f"{datetime.fromisoformat(moment).astimezone():%b %d %H:%M:%S}" if moment else ""


def next_time(moment: str | None, zone: str | None) -> str:
    """Format a schedule's next time with its weekday, in a time zone or else in the user's own."""
    if moment is None:
        return ""
    local = datetime.fromisoformat(moment).astimezone(ZoneInfo(zone) if zone else None)
    return f"{local:%a %b %d %H:%M:%S %Z}"
