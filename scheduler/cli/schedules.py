"""Commands for schedules."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.crawl_file import read_crawl_file
from scheduler.cli import many_schedules
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect, every_result
from scheduler.cli.jobs import Wait, report
from scheduler.cli.many_schedules import GLOB_HELP
from scheduler.cli.output import local_time, next_time, printable, show, show_table, show_warnings
from scheduler.policy.globs import is_glob
from scheduler.policy.states import ACTIVE

app = typer.Typer(cls=ListsByDefault, help="List, pause, resume, run or remove schedules.")

SIGNS = {"add": "+", "change": "~", "remove": "-"}
APPLY_SECONDS = 300

NameOrGlob = Annotated[str, typer.Argument(help=GLOB_HELP)]


def apply(
    file: Annotated[Path, typer.Argument()] = Path("crawl.toml"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove whatever is not in the file.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Show how a crawl.toml differs from the cluster, and apply it."""
    contents = read_crawl_file(file)
    client = connect(folder, timeout=APPLY_SECONDS)
    show(*apply_contents(client, contents, dry_run=dry_run, prune=prune), as_json=as_json)


def apply_contents(
    client: Client, contents: dict[str, Any], *, dry_run: bool = False, prune: bool = False
) -> tuple[Any, str]:
    """Apply a crawl.toml's contents, and return the difference as data and as text."""
    reply = client.call("POST", f"/api/apply?dry_run={dry_run}&prune={prune}", contents)
    show_warnings(reply.get("warnings", []))  # an older scheduler has none
    changed = [change for change in reply["changes"] if change["action"] in SIGNS]
    lines = [line for change in changed for line in _describe(change)]
    if kept := [change["name"] for change in reply["changes"] if change["action"] == "keep"]:
        lines.append(f"Not in the file, and kept (--prune removes them): {', '.join(kept)}")
    done = "Nothing was written." if dry_run else "Applied."
    return reply, "\n".join([*lines, done if changed else "Nothing to change."])


def _describe(change: dict[str, Any]) -> list[str]:
    lines = [f"{SIGNS[change['action']]} {change['kind']} {change['name']}"]
    for field, values in change["fields"].items():
        old, new = (json.dumps(value, ensure_ascii=False) for value in values)
        lines.append(
            f"    {field} = {new}" + (f"  (was {old})" if change["action"] != "add" else "")
        )
    return lines


@app.command("list")
def list_schedules(
    glob: Annotated[str | None, typer.Argument(help=GLOB_HELP)] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List the schedules."""
    found = list(every_result(connect(folder), api("schedules"), schedules=glob, limit=1000))
    rows = (
        (
            each["name"],
            f"{each['project']}/{each['spider']}",
            "paused" if each["paused"] else _next(each),
            each.get("health"),
            each["description"],
        )
        for each in found
    )
    show_table(found, ("name", "spider", "next", "health", "when"), rows, as_json=as_json)


@app.command()
def failing(name: NameOrGlob, folder: Folder = None, as_json: AsJson = False) -> None:
    """List the tasks, such as sites, whose last visit failed: since when, and why."""
    client, names = connect(folder), [name]
    if is_glob(name):
        names = [each["name"] for each in every_result(client, api("schedules"), schedules=name)]
    found = [
        {"schedule": schedule, **task}
        for schedule in names
        for task in every_result(client, api("schedules", schedule, "failing"), limit=1000)
    ]
    rows = (
        (
            each["schedule"],
            printable(each["key"]),
            local_time(each["since"]),
            printable(each["error"]),
        )
        for each in found
    )
    show_table(found, ("schedule", "task", "since", "why"), rows, as_json=as_json)


@app.command()
def pause(name: NameOrGlob, folder: Folder = None, as_json: AsJson = False) -> None:
    """Stop starting new jobs. An active job continues."""
    if is_glob(name):
        many_schedules.change(folder, name, "pause", as_json=as_json)
        return
    client = connect(folder)
    schedule = client.call("POST", api("schedules", name, "pause"))
    show(schedule, f"{name} is paused.{_active_jobs(client, name)}", as_json=as_json)


@app.command()
def resume(name: NameOrGlob, folder: Folder = None, as_json: AsJson = False) -> None:
    """Start jobs again, from now on."""
    if is_glob(name):
        many_schedules.change(folder, name, "resume", as_json=as_json)
        return
    schedule = connect(folder).call("POST", api("schedules", name, "resume"))
    after = schedule["after"]
    moment = f"after {after}" if after else f"on {_next(schedule)}"
    show(schedule, f"{name} runs next {moment}.", as_json=as_json)


@app.command()
def run(
    name: NameOrGlob, wait: Wait = False, folder: Folder = None, as_json: AsJson = False
) -> None:
    """Run a schedule's job now."""
    if is_glob(name):
        many_schedules.run(folder, name, wait=wait, as_json=as_json)
        return
    client = connect(folder)
    job = client.call("POST", api("schedules", name, "run"), once=True)
    report(client, job, wait=wait, as_json=as_json)


@app.command("rm")
def remove(
    name: NameOrGlob,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask about a glob.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Remove a schedule. Its jobs, items and coverage stay."""
    if is_glob(name):
        if not yes and sys.stdin.isatty():
            many_schedules.confirm_removal(folder, name)
        many_schedules.change(folder, name, "remove", as_json=as_json)
        return
    client = connect(folder)
    client.call("DELETE", api("schedules", name), once=True)
    show({"name": name}, f"{name} is removed.{_active_jobs(client, name)}", as_json=as_json)


def _next(schedule: dict[str, Any]) -> str:
    return next_time(schedule["next_at"], schedule["timezone"] if schedule["cron"] else None)


def _active_jobs(client: Client, name: str) -> str:
    pages = (client.get(api("jobs"), schedule=name, state=state, limit=5) for state in ACTIVE)
    ids = ", ".join(job["id"] for page in pages for job in page["results"])
    return f" Active jobs go on unless you cancel them: {ids}." if ids else ""
