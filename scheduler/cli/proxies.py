"""Commands for the proxy pool. A proxy is never an argument, since ps would show its password."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from crawlplatform.proxies.stats import bytes_by_tier
from crawlplatform.rules.proxy_tier import Tier
from crawlplatform.text_files import MAX_FILE_BYTES, decode_text, read_text
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.output import show, show_note, show_table
from scheduler.policy.proxy_pool import POOL_IS_EMPTY, ProxyHealth, describe_added
from scheduler.policy.units import show_size

app = typer.Typer(cls=ListsByDefault, help="List, add or remove proxies, and show their traffic.")

HEADERS = ("proxy", "address", "label", "tier", "cap", "health", "requests", "score", "")


@app.command("list")
def list_proxies(
    health: Annotated[ProxyHealth | None, typer.Option(help="List only these.")] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List the proxies and their health."""
    pool = list(every_result(connect(folder), api("proxies"), limit=1000))
    counts = Counter(each.get("health") for each in pool)  # an older scheduler gives none
    found = [each for each in pool if health in (None, each.get("health"))]
    show_table(found, HEADERS, map(_row, found), as_json=as_json)
    if not as_json and (
        parts := [f"{counts[each]:,} {each}" for each in ProxyHealth if counts[each]]
    ):
        show_note(f"{len(pool):,} in the pool: {', '.join(parts)}.")


@app.command()
def traffic(folder: Folder = None, as_json: AsJson = False) -> None:
    """Show the bytes that went through each tier, and the recent jobs that moved the most."""
    summary = connect(folder).get(api("proxies", "summary"))
    lines = [
        f"{each['tier']:<12} {show_size(each['bytes_this_month'])} this month, "
        f"{show_size(each['bytes'])} in all"
        for each in summary["tiers"]
    ]
    show(summary, "\n".join(lines), as_json=as_json)
    if summary["jobs"] and not as_json:
        rows = (
            [job["id"], job["schedule"] or job["spider"], *map(show_size, job["bytes"].values())]
            for job in summary["jobs"]
        )
        show_table(summary["jobs"], ("job", "of", *Tier), rows, as_json=False)


@app.command()
def add(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="A proxy on each line. - is standard input.")],
    tier: Annotated[str, typer.Option(help="datacenter or residential.")] = "datacenter",
    rate: Annotated[
        str | None, typer.Option(help="A rate limit for each proxy, such as 5/s, or none.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the tier's other proxies.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Add the proxies that a file lists. Known ones keep their tier and rate unless given."""
    given = {"text": _read(file), "rate": rate, "replace": replace}
    if (source := context.get_parameter_source("tier")) and source.name != "DEFAULT":
        given["tier"] = tier
    counts = connect(folder).call("POST", api("proxies"), given)
    show(counts, describe_added(counts), as_json=as_json)


@app.command("rm")
def remove(ids: list[str], folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove proxies by their ids."""
    client = connect(folder)
    for proxy_id in ids:
        client.call("DELETE", api("proxies", proxy_id), once=True)
    _report_removal(client, len(ids), as_json=as_json)


@app.command()
def prune(folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove all proxies that are down."""
    client = connect(folder)
    reply = client.call("DELETE", api("proxies") + "?health=down", once=True)
    _report_removal(client, reply["removed"], as_json=as_json)


def describe_job_traffic(job: dict[str, Any]) -> str:
    sizes = bytes_by_tier(job.get("stats"))
    return ", ".join(f"{show_size(size)} {tier}" for tier, size in sizes.items())


def _report_removal(client: Client, count: int, *, as_json: bool) -> None:
    show({"removed": count}, f"Removed {count:,}.", as_json=as_json)
    if count and not client.get(api("proxies"), limit=1)["results"]:
        show_note(f"The pool is now empty. {POOL_IS_EMPTY}")


def _read(file: str) -> str:
    if file == "-":
        return decode_text(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "standard input")
    if ":" in file and not Path(file).exists():
        raise InvalidError("there is no such file; give a file of proxies, or - to type them in")
    return read_text(Path(file))


def _row(proxy: dict[str, Any]) -> list[object]:
    scores: list[object] = [None] * 3
    if standing := proxy["standing"]:
        score = f"{standing['score']:.0%}" if standing.get("has_answered", True) else None
        scores = [f"{standing['requests']:,}", score, standing["fault"]]
    return [*map(proxy.get, ("id", "address", "label", "tier", "rate", "health")), *scores]
