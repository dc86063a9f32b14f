"""Commands for a project's secrets."""

import getpass
import sys
from typing import Annotated

import typer

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import MAX_FILE_BYTES, decode_text
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, Project, api, connect
from scheduler.cli.output import local_time, show, show_note, show_table
from scheduler.local.eggs import BUILT_IN

app = typer.Typer(cls=ListsByDefault, help="List, set or remove a project's secrets.")


@app.command("list")
def list_secrets(
    project: Project = BUILT_IN, folder: Folder = None, as_json: AsJson = False
) -> None:
    """List the names of a project's secrets."""
    found = connect(folder).get(api("projects", project, "secrets"))["results"]
    rows = (
        (
            each["name"],
            local_time(each["set_at"]),
            "" if each["readable"] else "encrypted with another key",
        )
        for each in found
    )
    show_table(found, ("name", "set", ""), rows, as_json=as_json)


# Extra arguments are allowed because Typer's usage error would print them, and one may be a secret.
@app.command("set", context_settings={"allow_extra_args": True})
def set_secret(
    context: typer.Context,
    name: str,
    project: Project = BUILT_IN,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Read a value from standard input, and store it encrypted."""
    if context.args or "=" in name:
        raise InvalidError("give only the name; the value is read from standard input")
    client = connect(folder)
    stored = client.call("PUT", api("projects", project, "secrets", name), {"value": _read(name)})
    text = f'{project} has {name}. A job gets it with secrets = ["{name}"].'
    show(stored, text, as_json=as_json)
    if project not in (each["project"] for each in client.get(api("projects"))["results"]):
        show_note(f"No project {project} is deployed yet.")


@app.command("rm")
def remove(
    name: str, project: Project = BUILT_IN, folder: Folder = None, as_json: AsJson = False
) -> None:
    """Remove a secret that no schedule uses."""
    connect(folder).call("DELETE", api("projects", project, "secrets", name), once=True)
    show({"name": name}, f"{name} is removed.", as_json=as_json)


@app.command("webhook-key")
def webhook_key(
    project: Project = BUILT_IN,
    renew: Annotated[bool, typer.Option("--renew", help="Replace the key with a new one.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Print the key that the project's webhooks are signed with."""
    path = f"{api('projects', project, 'webhook-key')}?renew={renew}"
    reply = connect(folder).call("POST", path, once=renew)
    show(reply, reply["key"], as_json=as_json)


def _read(name: str) -> str:
    """Read a secret's value, without the final newline that echo or an editor adds."""
    if sys.stdin.isatty():
        return getpass.getpass(f"{name}: ")
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    return decode_text(data, "standard input").removesuffix("\n")
