"""Commands that start, list and stop jobs."""

import secrets
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import typer

from crawlplatform.client import Client, persist
from crawlplatform.errors import InvalidError
from scheduler.cli import lists, progress, proxies
from scheduler.cli.connection import (
    AsJson,
    Folder,
    ListsByDefault,
    Project,
    api,
    connect,
    every_result,
)
from scheduler.cli.output import local_time, show, show_note, show_table, show_warnings
from scheduler.cli.repro import repro
from scheduler.cli.times import Since, Until, time_range
from scheduler.policy.states import State, WaitReason
from scheduler.policy.units import show_size

app = typer.Typer(cls=ListsByDefault, help="List jobs, or show or change one.")

app.command()(repro)

POLL_SECONDS = 0.25
MAX_STAT_NAME_WIDTH = 50

WAIT_HELP = "Wait for the job to end. Exit 1 unless it succeeds."
Wait = Annotated[bool, typer.Option("--wait", help=WAIT_HELP)]
PresentSpec = Annotated[
    bool, typer.Option("--present-spec", help="Use the schedule's spec as it is now.")
]


def run(
    spider: str,
    project: Project = "crawlplatform",
    arg: Annotated[
        list[str] | None,
        typer.Option("--arg", "-a", metavar="NAME=VALUE", help="A spider argument."),
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option("--set", "-s", metavar="NAME=VALUE", help="A Scrapy setting."),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="A label that the node must have.")
    ] = None,
    priority: Annotated[int | None, typer.Option(help="Higher goes first.")] = None,
    workers: Annotated[int | None, typer.Option(help="How many attempts run at once.")] = None,
    resume: Annotated[bool | None, typer.Option(help="Whether a retry resumes the crawl.")] = None,
    retries: Annotated[
        int | None, typer.Option(help="How many more attempts follow a failure.", show_default="2")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(help="The limit for each attempt, such as 15m.")
    ] = None,
    stall_after: Annotated[
        str | None,
        typer.Option(help="How long an attempt may go without progress.", show_default="10m"),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(help="An attempt is killed at twice this size.", show_default="1.5GB"),
    ] = None,
    tasks: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file of ids, URLs or domains.")
    ] = None,
    column: lists.Column = None,
    encoding: lists.Encoding = None,
    saved: Annotated[str | None, typer.Option("--list", help="A saved list of tasks.")] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(help="How many tasks an attempt works on at once.", show_default="15"),
    ] = None,
    engine: Annotated[str | None, typer.Option(help="http, browser or auto.")] = None,
    proxy: Annotated[str | None, typer.Option(help="auto, none, or a tier.")] = None,
    screenshot: Annotated[
        bool, typer.Option("--screenshot", help="Take a screenshot of each page.")
    ] = False,
    min_items: Annotated[
        int | None, typer.Option(help="With fewer items, the job fails.", show_default="1")
    ] = None,
    key: Annotated[list[str] | None, typer.Option(help="A field that identifies an item.")] = None,
    archive: Annotated[bool, typer.Option("--archive", help="Keep the responses.")] = False,
    secret: Annotated[
        list[str] | None, typer.Option(help="The name of a secret that the job needs.")
    ] = None,
    on_finish: Annotated[
        str | None, typer.Option(metavar="URL", help="A webhook to call when the job ends.")
    ] = None,
    wait: Annotated[
        bool | None, typer.Option(help=WAIT_HELP, show_default="with --tasks at a terminal")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Run a spider once."""
    spec = {
        "id": secrets.token_hex(8),  # so that a retry on another replica cannot create a second job
        "project": project,
        "spider": spider,
        "args": _pairs("-a", arg),
        "settings": _pairs("-s", setting),
        "labels": label,
        "priority": priority,
        "workers": workers,
        "resume": resume,
        "retries": retries,
        "timeout": timeout,
        "stall_after": stall_after,
        "memory": memory,
        "tasks": saved,
        "batch_size": batch_size,
        "engine": engine,
        "proxy": proxy,
        "screenshot": screenshot,
        "key": key[0] if key and len(key) == 1 else key,
        "archive": archive,
        "secrets": secret,
        "on_finish": on_finish,
        "checks": None if min_items is None else {"min_items": min_items},
    }
    client = connect(folder)
    if tasks and saved:
        raise InvalidError("give either --tasks or --list")
    if encoding and not tasks:
        raise InvalidError("--encoding describes the file of --tasks; give both")
    if tasks:
        name = spec["tasks"] = f"file-{spec['id']}"
        sent = lists.upload(client, name, tasks, column=column, encoding=encoding, temporary=True)
        show_note(lists.summary(sent))
    try:
        job = client.call("POST", api("jobs"), {k: v for k, v in spec.items() if v is not None})
    except InvalidError as error:
        if str(error).startswith("spider:") and (owner := _project_with(client, spider)):
            hint = f"The project {owner} has that spider. Add --project {owner}."
            raise InvalidError(f"{error}\n{hint}") from None
        raise
    wait = bool(tasks and sys.stderr.isatty()) if wait is None else wait
    report(client, job, wait=wait, as_json=as_json)


def _project_with(client: Client, spider: str) -> str | None:
    releases = client.get(api("projects"))["results"]
    return next((each["project"] for each in releases if spider in each["spiders"]), None)


def cancel(job: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Cancel a queued or running job."""
    reply = connect(folder).call("POST", api("jobs", job, "cancel"))
    show(reply, headline(reply), as_json=as_json)


def retry(
    job: str,
    present_spec: PresentSpec = False,
    wait: Wait = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Run a finished job again, as a new job on the active release."""
    client = connect(folder)
    query = "?spec=present" if present_spec else ""
    new = client.call("POST", api("jobs", job, "retry") + query, once=True)
    report(client, new, wait=wait, as_json=as_json)


@app.command("list")
def list_jobs(
    schedule: Annotated[str | None, typer.Option(help="A name, or a glob.")] = None,
    project: str | None = None,
    spider: str | None = None,
    state: State | None = None,
    search: Annotated[str | None, typer.Option(help="A part of an id or a name.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    filters = {"schedule": schedule, "project": project, "spider": spider, "state": state}
    filters |= {"search": search, **time_range(since, until)}
    everything = every_result(connect(folder), api("jobs"), limit=min(limit, 1000), **filters)
    found = list(islice(everything, limit))
    rows = (
        (
            job["id"],
            job["schedule"] or job["spider"],
            local_time(job["created_at"]),
            job["state"],
            job["message"],
        )
        for job in found
    )
    show_table(found, ("job", "of", "created", "state", ""), rows, as_json=as_json)


@app.command("show")
def show_job(job: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Show a job's verdict, its attempts and Scrapy's stats."""
    client = connect(folder)
    found = client.get(api("jobs", job))
    hooks = (
        client.get(api("jobs", job, "webhooks"))["results"] if found["spec"]["on_finish"] else []
    )
    lines = [*_details(found), *map(_webhook, hooks), *_stats(found)]
    show(found, "\n".join(lines), as_json=as_json)


@app.command("set")
def change_job(
    job: str,
    priority: int | None = None,
    workers: int | None = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Change an active job's priority or its number of workers."""
    reply = connect(folder).call(
        "PATCH", api("jobs", job), {"priority": priority, "workers": workers}
    )
    spec = reply["spec"]
    text = f"Job {job} has priority {spec['priority']} and workers {spec['workers']}."
    show(reply, text, as_json=as_json)


@app.command()
def failures(job: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """List a job's tasks and URLs that failed after all retries."""
    found = list(every_result(connect(folder), api("jobs", job, "failures"), limit=1000))
    rows = ((each.get("task") or each["url"], _cause(each)) for each in found)
    show_table(found, ("task or url", "cause"), rows, as_json=as_json)


def report(client: Client, job: dict[str, Any], *, wait: bool, as_json: bool) -> None:
    """Show a new job, after waiting for it to end if ``wait`` is set."""
    known = job.get("warnings", [])  # an older scheduler has none
    show_warnings(known)
    if wait:
        job = wait_for(client, job)
        show_warnings(each for each in job.get("warnings", []) if each not in known)
    show(job, headline(job), as_json=as_json)
    if wait and job["state"] != State.SUCCEEDED:
        raise typer.Exit(1)


def wait_for(client: Client, job: dict[str, Any], *, quietly: bool = False) -> dict[str, Any]:
    """Wait for a job to end. With ``quietly``, print only the reasons why it is waiting."""
    path, shown = api("jobs", job["id"]), None
    with progress.following(job) as show_progress:
        while State(job["state"]).active:
            status = (job["state"], job["reason"], len(job["attempts"]))
            if (
                status != shown
                and job["reason"] != WaitReason.START
                and (not quietly or job["reason"])
            ):
                show_note(headline(job))
                shown = status
            show_progress(job)
            time.sleep(POLL_SECONDS)
            job = persist(lambda: client.get(path))
    return job


def headline(job: dict[str, Any]) -> str:
    state = job["state"]
    if state == State.FAILED:
        state += f" ({job['reason']})"
    elif state == State.SUCCEEDED and not job["complete"]:
        state += ", but not complete"
    return f"Job {job['id']} {state}. {job['message']}"


def _details(job: dict[str, Any]) -> Iterator[str]:
    yield headline(job)
    facts = {
        "spider": f"{job['project']}/{job['spider']}, version {job['version']}",
        "arguments": " ".join(f"{name}={value}" for name, value in job["spec"]["args"].items()),
        "schedule": job["schedule"],
        "replay of": job["replay_of"],
        "tasks of": job.get("tasks_of"),
        "retries": ", ".join(job.get("task_retries", [])),
        "planned": local_time(job["planned_at"]),
        "fetched": local_time(job.get("fetched_at")),
        "started": local_time(job["started_at"]),
        "finished": local_time(job["finished_at"]),
        "robots.txt": "ignored" if job["ignores_robots"] else "",
        "tasks": progress.describe_tasks(job),
        "items": f"{job['items']:,}",
        "files": f"{job['files']:,}; `crawlctl files` lists them" if job.get("files") else "",
        "proxies": proxies.describe_job_traffic(job),
    }
    yield from (f"  {name:<10} {value}" for name, value in facts.items() if value)
    yield from (f"  warning    {warning}" for warning in job.get("warnings", []))
    for each in job["attempts"]:
        line = f"  attempt {each['number']}  {each['state']} on {each['node']}, pid {each['pid']}"
        if each["cpu_seconds"] is not None:
            line += f", {each['cpu_seconds']}s of CPU, {show_size(each['peak_memory'])} at most"
        yield line
        notes = (each["warning"], each["message"] if each["message"] not in job["message"] else "")
        yield from (f"{'':13}{note}" for note in notes if note)


def _stats(job: dict[str, Any]) -> Iterator[str]:
    if stats := job.get("stats"):
        yield "  stats"
        width = min(max(map(len, stats)), MAX_STAT_NAME_WIDTH)
        yield from (f"    {name:<{width}}  {value}" for name, value in stats.items())


def _cause(failure: dict[str, Any]) -> str:
    retry = failure.get("recovered_by")
    return str(failure["cause"]) + (f". Recovered by job {retry}." if retry else "")


def _webhook(hook: dict[str, Any]) -> str:
    pending = f"next try {local_time(hook['next_at'])}. {hook['error']}".strip()
    return f"  webhook    {pending if hook['next_at'] else 'delivered'}"


def _pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    if any("=" not in pair for pair in pairs or []):
        raise InvalidError(f"{option}: write each as NAME=VALUE")
    split = [pair.partition("=") for pair in pairs or []]
    repeated = (name for name, count in Counter(name for name, *_ in split).items() if count > 1)
    show_warnings(
        f"{option} {name} is repeated, and only its last value is used." for name in repeated
    )
    return {name: value for name, _, value in split}
