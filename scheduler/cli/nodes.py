"""Commands for nodes."""

import secrets
import shlex
import time
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from crawlplatform.client import parse_urls, persist
from crawlplatform.cluster_file import find_cluster
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect
from scheduler.cli.output import local_time, show, show_note, show_table

app = typer.Typer(cls=ListsByDefault, help="List, add, drain, resume or forget nodes.")

POLL_SECONDS = 0.5


@app.command("list")
def list_nodes(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the nodes. Each address is a scrapyd web UI; log in with a token as the password."""
    found = connect(folder).get(api("nodes"))["results"]
    rows = (
        (
            n["name"],
            n["url"],
            n["version"],
            f"{n['busy']}/{n['slots']}",
            ",".join(n["labels"]),
            _condition(n),
        )
        for n in found
    )
    show_table(
        found, ("node", "address", "version", "busy", "labels", "state"), rows, as_json=as_json
    )


@app.command()
def add(
    name: Annotated[str, typer.Argument(show_default="that machine's name")] = "",
    url: Annotated[str, typer.Option(help="The schedulers' URLs, as seen from there.")] = "",
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Print the command that makes another machine a node, with a token of its own."""
    urls = parse_urls(url) if url else find_cluster(folder).public_urls
    request = {"name": f"{name or 'node'}-{secrets.token_hex(3)}", "role": "node"}
    token = connect(folder).call("POST", api("tokens"), request, once=True)
    env = {"CRAWL_URL": ",".join(urls), "CRAWL_TOKEN": token["token"]}
    host = "::" if "[" in urls[0] else "0.0.0.0"
    words = ["crawlctl", "node", "--host", host, *(["--name", name] if name else [])]
    command = " ".join([*(f"{k}={shlex.quote(v)}" for k, v in env.items()), shlex.join(words)])
    show_note(f"Install crawlplatform there, and run this. Its token is called {token['name']}.")
    show({"command": command, "env": env, "token_name": token["name"]}, command, as_json=as_json)
    if urlsplit(urls[0]).hostname in ("127.0.0.1", "localhost", "::1"):
        show_note("That address works only on this machine: use `crawlctl up --listen`, or --url.")


@app.command()
def drain(
    name: str,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it runs no jobs.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Send a node no more jobs, and let it finish its current ones."""
    client = connect(folder)
    node = client.call("POST", api("nodes", name, "drain"))
    if wait and node["busy"]:
        show_note(f"{name} is draining. Attempts still running: {node['busy']}.")
    while wait and node["busy"]:
        time.sleep(POLL_SECONDS)
        fleet = persist(lambda: client.get(api("nodes")))["results"]
        node = next((each for each in fleet if each["id"] == node["id"]), node | {"busy": 0})
    left = f"Attempts still running: {node['busy']}" if node["busy"] else "It is empty"
    text = f"{name} takes no jobs until `crawlctl nodes resume {name}`. {left}."
    show(node, text, as_json=as_json)


@app.command()
def resume(name: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Send a drained node jobs again."""
    node = connect(folder).call("POST", api("nodes", name, "resume"))
    show(node, f"{name} is no longer draining. Its state: {_condition(node)}.", as_json=as_json)


@app.command("rm")
def forget(name: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove a dead node from the list."""
    connect(folder).call("DELETE", api("nodes", name), once=True)
    show({"name": name}, f"{name} is forgotten.", as_json=as_json)


def _condition(node: dict[str, Any]) -> str:
    if not node["alive"]:
        return f"dead since {local_time(node['seen_at'])}"
    lacks = [f"lacks a release's libraries, and {why}" for why in node["lacking"].values()]
    caveats = "; ".join(filter(None, [node["archive_problem"], *lacks]))
    return str(node["problem"] or (f"ready, but {caveats}" if caveats else "ready"))
