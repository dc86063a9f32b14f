"""Commands that use the archive: replay and pull."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import (
    AsJson,
    Folder,
    JobOrSchedule,
    api,
    connect,
    job_of,
)
from scheduler.cli.jobs import Wait, headline, report, wait_for
from scheduler.cli.output import remark, save, show, when
from scheduler.cli.repro import local_command, remind
from scheduler.cli.tasks import save_tasks
from scheduler.cli.times import Since, Until, span
from scheduler.policy.states import State
from scheduler.policy.units import show_size

TASKS_FILE = "tasks.jsonl"


def replay(
    job: Annotated[str | None, typer.Argument()] = None,
    schedule: Annotated[str | None, typer.Option(help="Replay its windows instead.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those without data.")] = False,
    since: Since = None,
    until: Until = None,
    wait: Wait = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Run the active release on archived pages. Nothing is sent to the site."""
    if job and not (schedule or failed or since or until):
        client = connect(folder)
        new = client.call("POST", api("jobs", job, "replay"), once=True)
        report(client, new, wait=wait, as_json=as_json)
    elif schedule and since and not job:
        windows = span(since, until) | {"failed": failed}
        _refill(connect(folder), schedule, windows, wait=wait, as_json=as_json)
    else:
        raise InvalidError("give either a job, or --schedule and --since")


def pull(
    source: JobOrSchedule,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", file_okay=False, show_default="archive-JOB")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Fetch a job's archive, and print the `scrapy crawl` that runs on it."""
    client = connect(folder)
    job = job_of(client, source)
    files = client.get(api("jobs", job["id"], "archive"))["results"]
    target = _folder_for(output or Path(f"archive-{job['id']}"), {each["name"] for each in files})
    for each in files:
        save(client.stream(api("jobs", job["id"], "archive", each["name"])), target / each["name"])
    if job["tasks"]:
        save_tasks(client, job["id"], target / TASKS_FILE)
    command = local_command(client, job, target / TASKS_FILE, CRAWL_REPLAY=str(target))
    size = show_size(sum(each["size"] for each in files))
    text = f"{size} of pages are in {target}. In the project's folder, run:\n{command}"
    show({"folder": str(target), "files": files, "command": command}, text, as_json=as_json)
    remind(job)


def _refill(
    client: Client, schedule: str, windows: dict[str, Any], *, wait: bool, as_json: bool
) -> None:
    reply = client.call("POST", api("schedules", schedule, "replay"), windows, once=True)
    if wait and reply["results"]:
        remark(f"Replays to wait for: {len(reply['results']):,}.")
        reply["results"] = [wait_for(client, job, quietly=True) for job in reply["results"]]
    lines = [f"{when(job['as_of'])}  {headline(job)}" for job in reply["results"]]
    lines += [f"{when(each['as_of'])}  Skipped: {each['why']}." for each in reply["skipped"]]
    show(reply, "\n".join(lines) or "There is no such window to replay.", as_json=as_json)
    if wait and (reply["skipped"] or any(j["state"] != State.SUCCEEDED for j in reply["results"])):
        raise typer.Exit(1)


def _folder_for(path: Path, names: set[str]) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidError(f"{path} cannot be made: {error.strerror}") from None
    if any(each.name not in names for each in path.glob("*.warc.gz")):
        raise InvalidError(f"{path} has another job's pages, which would mix in; name a new folder")
    return path.resolve()
