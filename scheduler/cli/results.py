"""Commands that print a job's log and its items."""

import codecs
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from crawlplatform.client import Client, persist
from crawlplatform.errors import InvalidError, UnavailableError
from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.output import printable, remark
from scheduler.policy.states import State

POLL_SECONDS = 0.5


def logs(
    job: str,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
    folder: Folder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each line as JSON.")] = False,
) -> None:
    """Print a job's log."""
    client = connect(folder)
    pieces = _follow(client, job) if follow else client.stream(api("jobs", job, "log"))
    for line in _lines(codecs.iterdecode(pieces, "utf-8", "replace")):
        print(json.dumps({"line": line}) if as_json else printable(line), flush=follow)


def items(
    job: str,
    output: Annotated[Path | None, typer.Option("--output", "-o", dir_okay=False)] = None,
    folder: Folder = None,
    as_json: AsJson = True,
) -> None:
    """Print a job's items as JSON lines, or write them to a file."""
    client = connect(folder)
    found = client.get(api("jobs", job))
    pieces = client.stream(api("jobs", job, "items"))
    if output:
        _save(pieces, output)
    else:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
    if not found["complete"]:
        remark(f"These may not be all: the job is {found['state']}. {found['message']}")


def _save(pieces: Iterator[bytes], path: Path) -> None:
    """A broken download never passes for the whole, nor destroys the file that was there."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        partial.replace(path)
    except OSError as error:
        raise InvalidError(f"{path} cannot be written: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _follow(client: Client, job: str) -> Iterator[bytes]:
    """Carries on from the same byte after any outage."""
    offset, state = 0, State(client.get(api("jobs", job))["state"])
    while True:
        try:
            for piece in client.stream(api("jobs", job, "log"), offset=offset):
                offset += len(piece)
                yield piece
            if not state.active:
                return
        except UnavailableError:
            pass
        time.sleep(POLL_SECONDS)
        state = State(persist(lambda: client.get(api("jobs", job)))["state"])


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        *whole, rest = (rest + piece).split("\n")
        yield from whole
    if rest:
        yield rest
