"""The command that lists and downloads the files that a job wrote."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError, NotFoundError
from crawlplatform.file_names import safe_name
from scheduler.cli.connection import (
    AsJson,
    Folder,
    JobOrSchedule,
    api,
    connect,
    every_result,
    resolve_job,
)
from scheduler.cli.output import save, show, show_note, show_table
from scheduler.policy.units import show_count, show_size


def files(
    source: JobOrSchedule,
    patterns: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Names, or globs such as '*.pdf'."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", file_okay=False, help="Download them into this folder."),
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List the files that a job wrote, such as its feeds and images, or download them."""
    client = connect(folder)
    job_id = resolve_job(client, source)["id"]
    found = list(every_result(client, api("jobs", job_id, "files"), limit=1000))
    if patterns and not (found := [each for each in found if _matches(each["name"], patterns)]):
        raise NotFoundError(f"job {job_id} has no file that matches {' or '.join(patterns)}")
    if output:
        _download(client, job_id, found, output, as_json=as_json)
    else:
        rows = ((show_size(each["size"]), _describe(each)) for each in found)
        show_table(found, ("size", "file"), rows, as_json=as_json)


def _download(
    client: Client, job_id: str, found: list[Any], output: Path, *, as_json: bool
) -> None:
    """Save every file that can be saved, and then exit 1 if any could not."""
    saved = []
    for each in found:
        if each["problem"]:
            show_note(_describe(each))
            continue
        path = output / safe_name(each["name"])
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            save(client.stream(api("jobs", job_id, "files", *each["name"].split("/"))), path)
        except (OSError, InvalidError) as error:  # for example, a file has the name of a folder
            show_note(f"{each['name']} was not saved: {error}")
        else:
            saved.append(each)
    size = show_size(sum(each["size"] for each in saved))
    text = f"Saved {show_count(len(saved), 'file')} ({size}) in {output}."
    show({"folder": str(output), "results": saved}, text, as_json=as_json)
    if len(saved) < len(found):
        raise typer.Exit(1)


def _matches(name: str, patterns: list[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _describe(file: dict[str, Any]) -> str:
    where = f" (only on {file['node']}: {file['problem']})" if file["problem"] else ""
    return f"{file['name']}{where}"
