"""Commands for the proxy pool. A proxy is never an argument, since ps would show its password."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import MAX_FILE_BYTES, decode_text, read_text
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.output import show, show_table

app = typer.Typer(cls=ListsByDefault, help="List, add or remove proxies.")

HEADERS = ("proxy", "address", "tier", "cap", "requests", "score", "")


@app.command("list")
def list_proxies(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the proxies and their health."""
    found = list(every_result(connect(folder), api("proxies"), limit=1000))
    show_table(found, HEADERS, map(_row, found), as_json=as_json)


@app.command()
def add(
    file: Annotated[str, typer.Argument(help="A proxy on each line. - is standard input.")],
    tier: Annotated[str, typer.Option(help="datacenter or residential.")] = "datacenter",
    rate: Annotated[
        str | None, typer.Option(help="A rate limit for each proxy, such as 5/s.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the tier's other proxies.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Add the proxies that a file lists."""
    given = {"text": _read(file), "tier": tier, "rate": rate, "replace": replace}
    counts = connect(folder).call("POST", api("proxies"), given)
    text = "Read {read:,}: added {added:,}, removed {removed:,}.".format(**counts)
    show(counts, text, as_json=as_json)


@app.command("rm")
def remove(ids: list[str], folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove proxies by their ids."""
    client = connect(folder)
    for proxy_id in ids:
        client.call("DELETE", api("proxies", proxy_id), once=True)
    show({"removed": len(ids)}, f"Removed {len(ids):,}.", as_json=as_json)


def _read(file: str) -> str:
    if file == "-":
        return decode_text(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "standard input")
    if ":" in file and not Path(file).exists():
        raise InvalidError("there is no such file; give a file of proxies, or - to type them in")
    return read_text(Path(file))


def _row(proxy: dict[str, Any]) -> list[object]:
    scores: list[object] = [None] * 3
    if health := proxy["standing"]:
        scores = [f"{health['requests']:,}", f"{health['score']:.0%}", health["fault"]]
    return [proxy["id"], proxy["address"], proxy["tier"], proxy["rate"], *scores]
