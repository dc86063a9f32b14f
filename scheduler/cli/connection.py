"""Connects commands to the cluster, and defines the options that they share."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from crawlplatform.client import Client
from crawlplatform.client import api as api
from crawlplatform.cluster_file import find_cluster
from crawlplatform.errors import BusyError, NotFoundError
from scheduler.cli.output import show_note

Folder = Annotated[
    Path | None,
    typer.Option("--dir", envvar="CRAWL_DIR", help="The folder of a running `crawlctl up`."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Project = Annotated[str, typer.Option("--project", "-p")]
JobOrSchedule = Annotated[str, typer.Argument(metavar="JOB|SCHEDULE")]


def connect(folder: Path | None, *, timeout: float = 30) -> Client:
    access = find_cluster(folder)
    return Client(access.urls, access.token, timeout=timeout, on_busy=_note_refusal)


def _note_refusal(error: BusyError) -> None:
    show_note(f"Waiting, because {str(error).partition(';')[0]}.")


def every_result(client: Client, path: str, **query: object) -> Iterator[Any]:
    cursor = None
    while True:
        page = client.get(path, **query, cursor=cursor)
        yield from page["results"]
        if (cursor := page["next"]) is None:
            return


def collection_of(client: Client, name: str) -> str:
    """Return "jobs" if a job has this id, and otherwise "schedules"."""
    try:
        client.get(api("jobs", name))
    except NotFoundError:
        return "schedules"
    return "jobs"


def resolve_job(client: Client, name: str) -> Any:
    """Return the job with this id, or the latest good job of the schedule with this name."""
    is_job = collection_of(client, name) == "jobs"
    return client.get(api("jobs", name) if is_job else api("schedules", name, "latest"))


def parse_json_lines(pieces: Iterable[bytes]) -> Iterator[Any]:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from map(json.loads, lines)


class ListsByDefault(TyperGroup):
    """A group for which `crawlctl jobs --json` is short for `crawlctl jobs list --json`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] != "--help"):
            args = ["list", *args]
        return super().parse_args(ctx, args)
