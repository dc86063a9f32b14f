"""How commands reach the cluster, and the options that they all have."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from typer.core import TyperGroup

from crawlplatform.client import Client
from crawlplatform.errors import NotFoundError
from scheduler.local.address_book import find_cluster

Folder = Annotated[
    Path | None,
    typer.Option("--dir", envvar="CRAWL_DIR", help="The folder of a running `crawlctl up`."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Project = Annotated[str, typer.Option("--project", "-p")]
JobOrSchedule = Annotated[str, typer.Argument(metavar="JOB|SCHEDULE")]


def connect(folder: Path | None, *, timeout: float = 30) -> Client:
    access = find_cluster(folder)
    return Client(access.urls, access.token, timeout=timeout)


def api(*parts: str) -> str:
    """A path under /api. Whatever the user typed stays one segment of it."""
    return "/".join(["/api", *(quote(part, safe="", errors="replace") for part in parts)])


def every_result(client: Client, path: str, **query: object) -> Iterator[Any]:
    cursor = None
    while True:
        page = client.get(path, **query, cursor=cursor)
        yield from page["results"]
        if (cursor := page["next"]) is None:
            return


def kind_of(client: Client, name: str) -> str:
    """Whether a name is one of the "jobs", or else is taken for one of the "schedules"."""
    try:
        client.get(api("jobs", name))
    except NotFoundError:
        return "schedules"
    return "jobs"


def job_of(client: Client, name: str) -> Any:
    """A schedule stands for its latest good job."""
    is_job = kind_of(client, name) == "jobs"
    return client.get(api("jobs", name) if is_job else api("schedules", name, "latest"))


def objects_in(pieces: Iterable[bytes]) -> Iterator[Any]:
    """Of a stream of JSON lines."""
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
