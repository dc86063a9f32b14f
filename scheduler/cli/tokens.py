"""Commands for tokens."""

from typing import Annotated

import typer

from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect
from scheduler.cli.output import local_time, show, show_note, show_table

app = typer.Typer(cls=ListsByDefault, help="List, create or revoke tokens.")


@app.command("list")
def list_tokens(folder: Folder = None, as_json: AsJson = False) -> None:
    """List the tokens, by name."""
    found = connect(folder).get(api("tokens"))["results"]
    rows = (
        (t["name"], t["role"], local_time(t["created_at"]), local_time(t["revoked_at"]))
        for t in found
    )
    show_table(found, ("name", "role", "created", "revoked"), rows, as_json=as_json)


@app.command()
def create(
    name: str,
    role: Annotated[str, typer.Option(help="read, submit, admin or node.")],
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it."""
    token = connect(folder).call("POST", api("tokens"), {"name": name, "role": role}, once=True)
    show(token, token["token"], as_json=as_json)
    show_note("Save it now: only its hash is stored.")


@app.command()
def revoke(name: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Make a token stop working."""
    token = connect(folder).call("DELETE", api("tokens", name))
    show(token, f"{name} is revoked.", as_json=as_json)
