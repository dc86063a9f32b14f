"""Commands for saved lists of tasks."""

import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.output import show, show_table

app = typer.Typer(cls=ListsByDefault, help="Save lists of tasks, for schedules to use.")

UPLOAD_SECONDS = 3600
NAMED_PARAMETER = re.compile(r"\b(set|leave) (column|encoding)\b")  # in the API's errors

Column = Annotated[
    str | None,
    typer.Option(help="The tasks' column: a heading, a number if there are none, or 'line'."),
]
Encoding = Annotated[
    str | None,
    typer.Option(help="The task file's encoding, such as windows-1251.", show_default="detected"),
]


@app.command("list")
def list_lists(folder: Folder = None, as_json: AsJson = False) -> None:
    """Show the saved lists."""
    found = list(every_result(connect(folder), api("lists"), limit=1000))
    rows = ((each["name"], f"{each['size']:,}") for each in found)
    show_table(found, ("list", "tasks"), rows, as_json=as_json)


@app.command()
def save(
    name: str,
    file: Annotated[
        str, typer.Argument(help="Text, CSV, JSON lines or .xlsx. - is standard input.")
    ],
    column: Column = None,
    encoding: Encoding = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Save a file of tasks under a name, replacing any list with that name."""
    saved = upload(connect(folder), name, file, column=column, encoding=encoding)
    show(saved, summary(saved), as_json=as_json)


@app.command("rm")
def remove(name: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Remove a list. Jobs that use it keep their tasks."""
    connect(folder).call("DELETE", api("lists", name), once=True)
    show({"name": name}, f"Removed {name}.", as_json=as_json)


def upload(client: Client, name: str, file: str, **options: object) -> Any:
    try:
        with _open(file) as body:
            saved = client.send(
                "PUT",
                api("lists", name),
                query=options,
                body=body,
                content_type="application/octet-stream",
                timeout=UPLOAD_SECONDS,
            ).json()
    except OSError as error:
        raise InvalidError(f"{file} cannot be read: {error.strerror}") from None
    except InvalidError as error:
        message = NAMED_PARAMETER.sub(r"\1 --\2", str(error))
        raise InvalidError(f"{file}: {message}") from None
    if options.get("encoding") and "encoding" not in saved:
        raise InvalidError(
            f"{file}: the scheduler is older than --encoding, and saved the list without it; "
            "save the file as UTF-8 and send it again"
        )
    return saved


def summary(saved: dict[str, Any]) -> str:
    dropped = f" Dropped as duplicates: {saved['duplicates']:,}." if saved["duplicates"] else ""
    encoding = f" Encoding: {saved['encoding']}." if saved.get("encoding") else ""
    return f"Tasks read: {saved['size']:,}.{dropped}{encoding}"


def _open(file: str) -> IO[bytes]:
    if file != "-":
        return Path(file).open("rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - so that it can be sent to a second replica
    shutil.copyfileobj(sys.stdin.buffer, copy)
    copy.seek(0)
    return copy
