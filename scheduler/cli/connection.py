"""How commands reach the cluster, and the options that they all have."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer
from typer.core import TyperGroup

from crawlplatform.client import Client
from scheduler.local.address_book import find_cluster

Folder = Annotated[
    Path | None,
    typer.Option("--dir", envvar="CRAWL_DIR", help="The folder of a running `crawlctl up`."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(folder: Path | None) -> Client:
    access = find_cluster(folder)
    return Client(access.urls, access.token)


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


class ListsByDefault(TyperGroup):
    """A group for which `crawlctl jobs --json` is short for `crawlctl jobs list --json`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] != "--help"):
            args = ["list", *args]
        return super().parse_args(ctx, args)
