"""Commands for nodes."""

import time
from typing import Annotated, Any

import typer

from crawlplatform.client import persist
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect
from scheduler.cli.output import remark, show, show_table, when

app = typer.Typer(cls=ListsByDefault, help="List, drain, resume or forget nodes.")

POLL_SECONDS = 0.5


@app.command("list")
def list_nodes(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the nodes. Each address is a scrapyd web UI; log in with a token as the password."""
    found = connect(folder).get(api("nodes"))["results"]
    rows = (
        (n["name"], n["url"], f"{n['busy']}/{n['slots']}", ",".join(n["labels"]), _condition(n))
        for n in found
    )
    show_table(found, ("node", "address", "busy", "labels", "state"), rows, as_json=as_json)


@app.command()
def drain(
    name: str,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it is empty.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Send a node no more jobs, and let it finish those that it has."""
    client = connect(folder)
    node = client.call("POST", api("nodes", name, "drain"))
    if wait and node["busy"]:
        remark(f"{name} is draining. Attempts still running: {node['busy']}.")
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
    show(node, f"{name} is no longer draining.", as_json=as_json)


@app.command("rm")
def forget(name: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Take a dead node off the list."""
    connect(folder).call("DELETE", api("nodes", name), once=True)
    show({"name": name}, f"{name} is forgotten.", as_json=as_json)


def _condition(node: dict[str, Any]) -> str:
    if not node["alive"]:
        return f"dead since {when(node['seen_at'])}"
    if node["archive_problem"] and not node["problem"]:
        return f"ready, but {node['archive_problem']}"
    return str(node["problem"] or "ready")
