"""Commands for a job's tasks."""

import json
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.jobs import PresentSpec, Wait, report
from scheduler.cli.lists import UPLOAD_SECONDS
from scheduler.cli.output import save, show, show_table
from scheduler.policy.states import State


class ListsForAJob(ListsByDefault):
    """`crawlctl tasks JOB` is short for `crawlctl tasks list JOB`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        known = args and args[0] in (*self.commands, "--help")
        return super().parse_args(ctx, args if known else ["list", *args])


app = typer.Typer(cls=ListsForAJob, help="List a job's tasks, or retry those that failed.")


@app.command("list")
def list_tasks(
    job: str,
    state: State | None = None,
    not_found: Annotated[
        bool, typer.Option("--not-found", help="Only those that got a 404 or 410.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1)] = 1000,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List a job's tasks, each with its error."""
    everything = every_result(
        connect(folder),
        api("jobs", job, "tasks"),
        state=state,
        not_found=not_found,
        limit=min(limit, 1000),
    )
    found = list(islice(everything, limit))
    rows = ((each["key"], each["state"], each["tries"], _remark(each)) for each in found)
    show_table(found, ("task", "state", "tries", ""), rows, as_json=as_json)


@app.command()
def retry(
    job: str,
    present_spec: PresentSpec = False,
    wait: Wait = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Queue a job's failed tasks again: in the job if it is active, and otherwise in a new one."""
    client, query = connect(folder), "?spec=present" if present_spec else ""
    path = api("jobs", job, "tasks", "retry") + query
    reply = client.send("POST", path, once=True, timeout=UPLOAD_SECONDS).json()
    report(client, reply, wait=wait, as_json=as_json)


@app.command("save")
def save_to_file(job: str, file: Path, folder: Folder = None, as_json: AsJson = False) -> None:
    """Write a job's tasks as JSON lines, which --tasks and `scrapy crawl -a tasks=` read."""
    save_tasks(connect(folder), job, file)
    show({"file": str(file)}, f"The tasks are in {file}.", as_json=as_json)


def save_tasks(client: Client, job: str, file: Path) -> None:
    tasks = every_result(client, api("jobs", job, "tasks"), limit=1000)
    lines = (json.dumps({"key": each["key"]} | each["data"]) + "\n" for each in tasks)
    save(map(str.encode, lines), file)


def _remark(task: dict[str, Any]) -> str | None:
    if retry := task.get("recovered_by"):
        return f"Recovered by job {retry}."
    return task["error"] or (
        "Not found: the site answered 404 or 410." if task.get("not_found") else None
    )
