"""Commands for domains and their limits."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.errors import InvalidError
from crawlplatform.rules.certificates import pem_in_file, summarize
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.output import show, show_note, show_table
from scheduler.policy.units import show_duration

app = typer.Typer(cls=ListsByDefault, help="List domains, or set, pause or resume their limits.")

Name = Annotated[str, typer.Argument(help="Such as example.com. '*' is the default for all.")]

HEADERS = (
    "domain",
    "rate",
    "at once",
    "requests",
    "ok",
    "blocked",
    "latency",
    "waited",
    "needs",
    "",
)


@app.command("list")
def list_domains(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the domains that have a rule or were crawled in the past week."""
    found = list(every_result(connect(folder), api("domains"), limit=1000))
    show_table(found, HEADERS, map(_row, found), as_json=as_json)
    if not found[0]["shared"]:
        show_note("There is no Redis, so each process has the whole limit and nothing is counted.")


@app.command("set")
def set_rule(
    name: Name,
    rate: Annotated[str | None, typer.Option(help="Such as 10/s, 30/min or 1/5s.")] = None,
    concurrency: Annotated[int | None, typer.Option(help="Requests at once.")] = None,
    trust: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="A PEM or DER file to trust for this domain: its certificate, or its CA's.",
        ),
    ] = None,
    no_trust: Annotated[
        bool, typer.Option("--no-trust", help="Stop trusting the rule's certificates.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Set a domain's rule. Options that are left out keep their values."""
    if trust and no_trust:
        raise InvalidError("give either --trust or --no-trust")
    client, path = connect(folder), api("domains", name)
    now = client.get(path)
    options = {"rate": rate, "concurrency": concurrency, "trust": trust and _read_pem(trust)}
    given: dict[str, object] = {key: value for key, value in options.items() if value is not None}
    if no_trust:
        given["trust"] = None
    kept = now["rule"] if now["name"] == name.lower() and now["rule"] else {}
    _show(client.call("PUT", path, kept | given), as_json)


@app.command()
def pause(name: Name, folder: Folder = None, as_json: AsJson = False) -> None:
    """Make every job's requests to a domain wait."""
    _show(connect(folder).call("POST", api("domains", name, "pause")), as_json)


@app.command()
def resume(name: Name, folder: Folder = None, as_json: AsJson = False) -> None:
    """Let requests to a paused domain continue."""
    _show(connect(folder).call("POST", api("domains", name, "resume")), as_json)


@app.command("rm")
def remove(name: Name, folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove a domain's rule, so that it has the default limit."""
    connect(folder).call("DELETE", api("domains", name), once=True)
    show({"name": name}, f"{name} has no rule now.", as_json=as_json)


def _read_pem(path: Path) -> str:
    """Check the file here, so that a private key in it is never sent."""
    try:
        return pem_in_file(path.read_bytes())
    except ValueError as error:
        raise InvalidError(f"--trust: {path}: {error}") from None


def _show(domain: dict[str, Any], as_json: bool) -> None:
    limit = f"{domain['name']}: {domain['rate']}, {domain['concurrency']} at once"
    if pem := (domain["rule"] or {}).get("trust"):
        limit += f", trusting {'; '.join(summarize(pem))}"
    show(domain, limit + (", paused." if domain["paused"] else "."), as_json=as_json)
    if site := domain.get("apart_from"):
        show_note(f"It is counted apart from {site}, so that site may get both limits at once.")


def _row(domain: dict[str, Any]) -> list[object]:
    counts: list[object] = [None] * 5
    if traffic := domain["traffic"]:
        counts = [f"{traffic[name]:,}" for name in ("requests", "successes", "blocks")]
        counts.append(f"{traffic['latency_seconds'] * 1000:.0f}ms")
        counts.append(show_duration(timedelta(seconds=traffic["waited_seconds"])))
    method = domain["needs"] or {}
    needs = ", ".join(each for key in ("engine", "tier") if (each := method.get(key)))
    remarks = _condition(domain) or method.get("reason")
    return [domain["name"], domain["rate"], domain["concurrency"], *counts, needs, remarks]


def _condition(domain: dict[str, Any]) -> str:
    traffic = domain["traffic"] or {}
    if domain["paused"]:
        return "paused"
    if seconds := traffic.get("backing_off_seconds"):
        left = show_duration(timedelta(seconds=seconds))
        return f"backing off for {left}, because {traffic['backing_off_because']}"
    return f"slowed {traffic['slowdown']:g} times" if traffic.get("slowdown", 1) > 1 else ""
