"""The command that prints a schedule's items incrementally, from a cursor."""

import json
import mmap
import os
import re
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Annotated

import typer
from filelock import FileLock, Timeout

from crawlplatform.client import Client, persist
from crawlplatform.errors import ConflictError, InvalidError
from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.results import Output

POLL_SECONDS = 2
LINE_START = b'{"cursor": '
CURSOR = re.compile(rb'\{"cursor": "([\w.]+)"')


def feed(
    schedule: str,
    cursor: Annotated[
        str | None, typer.Option(help="Start after the line with this cursor.")
    ] = None,
    output: Output = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
    folder: Folder = None,
    as_json: AsJson = True,
) -> None:
    """Print a schedule's items as its jobs succeed. With -o, resume where that file ends."""
    client = connect(folder)
    if output is None:
        for page in _pages(client, schedule, cursor, follow=follow):
            sys.stdout.buffer.write(page)
            sys.stdout.buffer.flush()
        return
    try:
        with FileLock(f"{output}.lock", blocking=False), output.open("a+b") as file:
            for page in _pages(client, schedule, _resume(file, output) or cursor, follow=follow):
                file.write(page)
                file.flush()
                os.fsync(file.fileno())
    except Timeout:
        raise ConflictError(f"another `crawlctl feed` is writing to {output}") from None
    except OSError as error:
        raise InvalidError(f"{output} cannot be written: {error.strerror}") from None


def _pages(client: Client, schedule: str, cursor: str | None, *, follow: bool) -> Iterator[bytes]:
    while True:
        ask = partial(client.get, api("schedules", schedule, "feed"), cursor=cursor)
        page = persist(ask) if follow else ask()
        if page["results"]:
            yield "".join(json.dumps(each) + "\n" for each in page["results"]).encode()
        elif follow:
            time.sleep(POLL_SECONDS)
        else:
            return
        cursor = page["next"]


def _resume(file: IO[bytes], path: Path) -> str | None:
    """Cut off any partial line that a kill left, and return the last complete line's cursor."""
    if not file.seek(0, os.SEEK_END):
        return None
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n") + 1
        last = data[data.rfind(b"\n", 0, max(end - 1, 0)) + 1 : end]
        is_ours = LINE_START.startswith(data[: len(LINE_START)])
    cursor = CURSOR.match(last)
    if not is_ours or (last and not cursor):
        raise InvalidError(f"{path} holds something other than a feed; name another file")
    file.truncate(end)
    return cursor[1].decode() if cursor else None
