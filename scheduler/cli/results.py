"""Commands that print a job's log and its items."""

import codecs
import json
import sys
import time
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client, persist
from crawlplatform.errors import InvalidError, UnavailableError
from scheduler.cli.connection import AsJson, Folder, JobOrSchedule, api, collection_of, connect
from scheduler.cli.output import printable, save, show_note
from scheduler.cli.times import Since, Until, time_range
from scheduler.policy.states import State

POLL_SECONDS = 0.5
EXPORT_TIMEOUT_SECONDS = (
    3600  # For CSV and Parquet, the scheduler reads every item before it sends the first.
)

Output = Annotated[
    Path | None, typer.Option("--output", "-o", dir_okay=False, help="Write to this file.")
]


class ExportFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"
    PARQUET = "parquet"


Format = Annotated[
    ExportFormat | None, typer.Option("--format", show_default="by the file's name, or jsonl")
]
Bom = Annotated[bool, typer.Option("--bom", help="Mark a CSV as UTF-8, for Excel.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Short for --format jsonl.")]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", "-w", help="A condition such as 'price<10'. Repeat it for more."),
]
Search = Annotated[str | None, typer.Option(help="Words that an item's values must all have.")]


def logs(
    job: str,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the job ends.")
    ] = False,
    folder: Folder = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each line as JSON.")] = False,
) -> None:
    """Print a job's log."""
    client = connect(folder)
    pieces = _follow(client, job) if follow else client.stream(api("jobs", job, "log"))
    for line in _lines(codecs.iterdecode(pieces, "utf-8", "replace")):
        print(json.dumps({"line": line}) if as_json else printable(line), flush=follow)


def items(job: str, output: Output = None, folder: Folder = None, as_json: AsJson = True) -> None:
    """Print a job's items as JSON lines, or write them to a file."""
    client = connect(folder)
    found = client.get(api("jobs", job))
    save(client.stream(api("jobs", job, "items")), output)
    _warn_if_partial(found)


def export(
    source: JobOrSchedule,
    output: Output = None,
    kind: Format = None,
    since: Since = None,
    until: Until = None,
    where: Where = None,
    search: Search = None,
    bom: Bom = False,
    recovered: Annotated[
        bool, typer.Option("--recovered", help="Add what retries of the job's tasks have fetched.")
    ] = False,
    folder: Folder = None,
    as_json: AsJsonLines = False,
) -> None:
    """Write a job's items, or those of a schedule's good jobs, as JSON lines, CSV or Parquet.

    A glob such as 'prices-*' stands for several schedules.
    """
    kind = choose_format(kind, output, as_json=as_json)
    client, times = connect(folder, timeout=EXPORT_TIMEOUT_SECONDS), time_range(since, until)
    job = client.get(api("jobs", source)) if collection_of(client, source) == "jobs" else None
    if job and times:
        raise InvalidError(f"--since and --until are for a schedule, and {source} is a job")
    path = api("jobs" if job else "schedules", source, "export")
    query = {"where": where, "search": search, **times}
    save(client.stream(path, format=kind, bom=bom, recovered=recovered, **query), output)
    if job:
        _warn_if_partial(job, has_recovered=recovered)


def choose_format(kind: ExportFormat | None, output: Path | None, *, as_json: bool) -> ExportFormat:
    kind = kind or (_format_of(output) if output and not as_json else ExportFormat.JSONL)
    if kind == ExportFormat.PARQUET and not output and sys.stdout.isatty():
        raise InvalidError("Parquet is not text; name a file with -o")
    return kind


def _format_of(path: Path) -> ExportFormat:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in (*ExportFormat, "jl", "ndjson"):
        raise InvalidError(f"{path.name} does not end in .jsonl, .csv or .parquet; add --format")
    return ExportFormat(suffix) if suffix in list(ExportFormat) else ExportFormat.JSONL


def _warn_if_partial(job: dict[str, Any], *, has_recovered: bool = False) -> None:
    recovered = job.get("tasks_recovered", 0)
    if (
        has_recovered
        and recovered
        and recovered == job["tasks"]["failed"] + job["tasks"]["cancelled"]
    ):
        return
    if not job["complete"]:
        show_note(f"Some items may be missing: the job's state is {job['state']}. {job['message']}")
    if recovered and not has_recovered:
        show_note(f"`crawlctl export {job['id']} --recovered` includes those tasks' items.")


def _follow(client: Client, job: str) -> Iterator[bytes]:
    """Yield the log until the job ends. After an outage, resume from the same byte."""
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
