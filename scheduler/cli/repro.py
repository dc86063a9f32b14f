"""Builds the `scrapy crawl` command that repeats a job on this machine."""

import json
import shlex
from pathlib import Path
from typing import Any

from crawlplatform.client import Client
from scheduler.cli.connection import AsJson, Folder, api, connect
from scheduler.cli.output import show, show_note

ADDON = "crawlplatform.Addon"
# These are left out, because they would write to the project's real systems.
FEED_SETTINGS = ("FEEDS", "FEED_URI")


def repro(job: str, folder: Folder = None, as_json: AsJson = False) -> None:
    """Print the local command that repeats a job."""
    client = connect(folder)
    found = client.get(api("jobs", job))
    tasks = Path(f"tasks-{found['id']}.jsonl")
    command = local_command(client, found, tasks)
    if found["tasks"]:
        where = ["--dir", str(folder.resolve())] if folder else []
        saving = shlex.join(["crawlctl", "tasks", "save", found["id"], str(tasks), *where])
        command = f"{saving} && {command}"
    show_note(f"In the folder of {found['project']}, at version {found['version']}:")
    show({"command": command, "secrets": found["spec"]["secrets"]}, command, as_json=as_json)
    show_reminders(found)


def local_command(client: Client, job: dict[str, Any], tasks: Path, **more: str) -> str:
    spec = job["spec"]
    own = {name: value for name, value in spec["settings"].items() if name not in FEED_SETTINGS}
    chosen = {f"CRAWL_{key.upper()}": spec[key] for key in ("engine", "proxy", "screenshot")}
    chosen |= {"CRAWL_PLANNED_AT": job["planned_at"], "ADDONS": _addons(client, job)}
    settings = own | {name: value for name, value in chosen.items() if value} | more
    args = spec["args"] | ({"tasks": str(tasks)} if job["tasks"] else {})
    words = ["scrapy", "crawl", job["spider"]]
    for flag, pairs in (("-a", args), ("-s", settings)):
        for name, value in pairs.items():
            words += [flag, f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return shlex.join(words)


def show_reminders(job: dict[str, Any]) -> None:
    if names := job["spec"]["secrets"]:
        show_note(f"First put these in your environment: {', '.join(names)}.")
    if job["spec"]["settings"].keys() & FEED_SETTINGS:
        show_note("The job's feeds are left out; add -O FILE to keep the items.")


def _addons(client: Client, job: dict[str, Any]) -> dict[str, int] | None:
    """Return the project's add-ons plus ours, since -s replaces them. None if it has ours."""
    releases = client.get(api("projects", job["project"], "releases"))["results"]
    release = next((each for each in releases if each["version"] == job["version"]), releases[0])
    own = release["addons"]
    return None if own.keys() & {ADDON, "crawlplatform.addon.Addon"} else own | {ADDON: 0}
