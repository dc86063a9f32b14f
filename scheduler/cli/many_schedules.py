"""What the commands that change a schedule do when they are given a glob."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from scheduler.cli.connection import api, connect, every_result
from scheduler.cli.jobs import headline, wait_for
from scheduler.cli.output import local_time, show, show_note, show_warnings
from scheduler.policy.states import State
from scheduler.policy.units import show_count, show_names

GLOB_HELP = "A name, or a glob such as 'prices-*'."
TIMEOUT_SECONDS = 900  # the scheduler answers once it has done them all
MAX_NAMES_SHOWN = 20
NOT_STOPPED = " Active jobs go on unless you cancel them."
DONE = {"pause": "Paused", "resume": "Resumed", "remove": "Removed"}


def change(folder: Path | None, glob: str, action: str, *, as_json: bool) -> None:
    """Pause, resume or remove. Exit 1 if a schedule is refused."""
    client = connect(folder, timeout=TIMEOUT_SECONDS)
    if action == "remove":
        reply = client.call("DELETE", api("schedules", glob), once=True)
    else:
        reply = client.call("POST", api("schedules", glob, action))
    names = _some([each["name"] for each in reply["results"]])
    done = f"{DONE[action]} {names}.{NOT_STOPPED * (action != 'resume')}"
    show(reply, "\n".join([done, *_skipped(reply)]), as_json=as_json)
    if reply["skipped"]:
        raise typer.Exit(1)


def confirm_removal(folder: Path | None, glob: str) -> None:
    found = every_result(connect(folder), api("schedules"), schedules=glob, limit=1000)
    if names := [each["name"] for each in found]:
        typer.confirm(f"Remove {_some(names)}?", abort=True, err=True)


def run(folder: Path | None, glob: str, *, wait: bool, as_json: bool) -> None:
    client = connect(folder, timeout=TIMEOUT_SECONDS)
    reply = client.call("POST", api("schedules", glob, "run"), once=True)
    show_warnings(dict.fromkeys(each for job in reply["results"] for each in job["warnings"]))
    if wait:
        show_note(f"Jobs to wait for: {len(reply['results']):,}.")
        client = connect(folder)
        reply["results"] = [wait_for(client, job, quietly=True) for job in reply["results"]]
    lines = [f"{job['schedule']}  {headline(job)}" for job in reply["results"]]
    show(reply, "\n".join(lines + _skipped(reply)), as_json=as_json)
    if wait and (reply["skipped"] or any(j["state"] != State.SUCCEEDED for j in reply["results"])):
        raise typer.Exit(1)


def accept(folder: Path | None, glob: str, *, as_json: bool) -> None:
    client = connect(folder, timeout=TIMEOUT_SECONDS)
    reply = client.call("POST", api("schedules", glob, "accept"), once=True)
    lines = [
        f"{job['schedule']}  {local_time(job['as_of'])}  {headline(job)}"
        for job in reply["results"]
    ]
    if skipped := [each["schedule"] for each in reply["skipped"]]:
        lines.append(f"There is nothing to accept in {_some(skipped)}.")
    show(reply, "\n".join(lines), as_json=as_json)


def _some(names: Sequence[str]) -> str:
    return f"{show_count(len(names), 'schedule')}: {show_names(names, MAX_NAMES_SHOWN)}"


def _skipped(reply: dict[str, Any]) -> list[str]:
    return [f"{each['schedule']}  Skipped: {each['why']}." for each in reply["skipped"]]
