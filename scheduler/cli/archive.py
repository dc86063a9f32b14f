"""Commands that use the archive: replay and pull."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import AsJson, Folder, JobOrSchedule, api, connect, resolve_job
from scheduler.cli.jobs import PresentSpec, Wait, headline, report, wait_for
from scheduler.cli.output import local_time, save, show, show_note, show_warnings
from scheduler.cli.repro import local_command, show_reminders
from scheduler.cli.tasks import save_tasks
from scheduler.cli.times import Since, Until, time_range
from scheduler.policy.globs import is_glob
from scheduler.policy.states import State
from scheduler.policy.units import show_size

TASKS_FILE = "tasks.jsonl"


def replay(
    job: Annotated[str | None, typer.Argument()] = None,
    schedule: Annotated[
        str | None, typer.Option(help="Replay the windows of this schedule or glob.")
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only windows that have no data.")
    ] = False,
    since: Since = None,
    until: Until = None,
    present_spec: PresentSpec = False,
    wait: Wait = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Run the active release on archived pages. Nothing is sent to the site."""
    if job and not (schedule or failed or since or until):
        client = connect(folder)
        query = "?spec=present" if present_spec else ""
        new = client.call("POST", api("jobs", job, "replay") + query, once=True)
        report(client, new, wait=wait, as_json=as_json)
    elif schedule and since and not job:
        windows = time_range(since, until) | {"failed": failed}
        windows |= {"spec": "present"} if present_spec else {}  # version 0.1.0 refuses the key
        _replay_windows(connect(folder), schedule, windows, wait=wait, as_json=as_json)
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
    """Download a job's archive, and print the `scrapy crawl` command that replays it."""
    client = connect(folder)
    job = resolve_job(client, source)
    files = client.get(api("jobs", job["id"], "archive"))["results"]
    target = _folder_for(output or Path(f"archive-{job['id']}"), {each["name"] for each in files})
    for each in files:
        save(client.stream(api("jobs", job["id"], "archive", each["name"])), target / each["name"])
    if job["tasks"]:
        save_tasks(client, job["id"], target / TASKS_FILE)
    command = local_command(client, job, target / TASKS_FILE, CRAWL_REPLAY=str(target))
    size = show_size(sum((target / each["name"]).stat().st_size for each in files))
    text = f"{size} of pages are in {target}. In the project's folder, run:\n{command}"
    show({"folder": str(target), "files": files, "command": command}, text, as_json=as_json)
    show_reminders(job)


def _replay_windows(
    client: Client, schedule: str, windows: dict[str, Any], *, wait: bool, as_json: bool
) -> None:
    reply = client.call("POST", api("schedules", schedule, "replay"), windows, once=True)
    show_warnings(
        dict.fromkeys(each for job in reply["results"] for each in job.get("warnings", []))
    )
    if wait and reply["results"]:
        show_note(f"Replays to wait for: {len(reply['results']):,}.")
        reply["results"] = [wait_for(client, job, quietly=True) for job in reply["results"]]

    def label(window: dict[str, Any]) -> str:
        name = f"{window['schedule']}  " if is_glob(schedule) else ""
        return name + local_time(window["as_of"])

    lines = [f"{label(job)}  {headline(job)}" for job in reply["results"]]
    lines += [f"{label(each)}  Skipped: {each['why']}." for each in reply["skipped"]]
    show(reply, "\n".join(lines) or "There is no such window to replay.", as_json=as_json)
    if wait and (reply["skipped"] or any(j["state"] != State.SUCCEEDED for j in reply["results"])):
        raise typer.Exit(1)


def _folder_for(path: Path, names: set[str]) -> Path:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidError(f"{path} cannot be made: {error.strerror}") from None
    if any(each.name not in names for each in path.glob("*.warc.gz")):
        raise InvalidError(f"{path} already holds another job's pages; name a new folder")
    return path.resolve()
