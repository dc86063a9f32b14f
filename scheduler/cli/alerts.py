"""Commands for alerts, and the watchdog."""

import os
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from crawlplatform.client import parse_urls
from crawlplatform.cluster_file import DEFAULT_FOLDER, find_cluster
from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.cli.connection import AsJson, Folder, ListsByDefault, api, connect
from scheduler.cli.output import local_time, show_note, show_table
from scheduler.files import lock_folder, make_private_folder
from scheduler.policy.units import parse_duration

if TYPE_CHECKING:
    from scheduler.channels import Channel

app = typer.Typer(cls=ListsByDefault, help="List alerts, or test the alert channels.")

SEND_TIMEOUT_SECONDS = 60
WATCHES_LISTED_FOR = timedelta(days=1)


@app.command("list")
def list_alerts(
    everything: Annotated[bool, typer.Option("--all", help="Include closed alerts.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 50,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """List the open alerts, and then the watches' alerts of the last day, newest first."""
    client = connect(folder)
    found = client.get(api("alerts"), is_open=None if everything else True, limit=limit)["results"]
    if not everything and len(found) < limit:
        watches = client.get(api("alerts"), is_watch=True, limit=limit - len(found))["results"]
        found += filter(_is_recent_watch, watches)
    rows = ((local_time(each["opened_at"]), _end_of(each), _describe(each)) for each in found)
    show_table(found, ("since", "until", "alert"), rows, as_json=as_json)


@app.command("test")
def try_channels(
    local: Annotated[
        bool, typer.Option("--local", help="Send from this machine, as its watchdog would.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Have a scheduler send a message to its CRAWL_ALERT_URLS and the watches' channels."""
    if local:
        from scheduler.policy.messages import sample_message

        message = sample_message(socket.gethostname(), "", datetime.now(UTC))
        found = [{"channel": each.name, "error": each.send(message)} for each in _channels()]
    else:
        client = connect(folder, timeout=SEND_TIMEOUT_SECONDS)
        found = client.call("POST", api("alerts", "test"), once=True)["results"]
    rows = ((each["channel"], each["error"] or "sent") for each in found)
    show_table(found, ("channel", "result"), rows, as_json=as_json)
    raise typer.Exit(any(each["error"] for each in found))


def watchdog(
    folder: Annotated[
        Path,
        typer.Option("--dir", envvar="CRAWL_DIR", help="The folder of this machine's nodes."),
    ] = DEFAULT_FOLDER,
    patience: Annotated[
        str, typer.Option(help="How long to wait before rechecking a new failure, or 0.")
    ] = "15s",
    as_json: AsJson = False,
) -> None:
    """Check this machine's nodes, Redis and the leader, and send alerts. Run it from a timer."""
    from scheduler.watchdog.probes import ProbeTarget, run_probes
    from scheduler.watchdog.state import WatchdogState

    channels, seconds, access = _channels(), _seconds(patience), _access(folder)
    folder = make_private_folder(folder)
    lock = lock_folder(folder, "a watchdog", "watchdog.lock")
    state, redis_url = WatchdogState.read(folder), os.environ.get("CRAWL_REDIS_URL", "")
    found = run_probes(target := ProbeTarget(folder, *access, redis_url))
    if any(map(state.is_new, found)):  # a failover or a restart is over in seconds
        time.sleep(seconds)
        found = run_probes(target := ProbeTarget(folder, *_access(folder), redis_url))
    url = next(iter(target.urls or ()), "")
    state.record(found, channels, url, datetime.now(UTC))
    state.save(folder)
    errors = state.deliver(channels, url)
    state.save(folder)
    lock.release()

    results = [{"check": each.subject, "trouble": each.cause} for each in found]
    rows = (
        ("failed", f"{each.failed_title}. {each.cause}")
        if each.cause
        else ("ok", f"{each.ok_title}.")
        for each in found
    )
    show_table(results, ("state", "check"), rows, as_json=as_json)
    for channel, error in errors.items():
        show_note(f"Sending to {channel} failed, so the next run tries again: {error}")
    raise typer.Exit(bool(errors or any(each.cause for each in found)))


def _access(folder: Path) -> tuple[list[str] | None, str]:
    from scheduler.node.pidfile import local_nodes

    if url := os.environ.get("CRAWL_URL"):
        return parse_urls(url), os.environ.get("CRAWL_TOKEN", "").strip()
    with suppress(NotFoundError):
        access = find_cluster(folder)
        return access.urls, access.token
    if (folder / "tokens.json").exists():  # left by a `crawlctl up` that has stopped
        return [], ""
    if not local_nodes(folder):
        raise InvalidError(f"{folder} has no node; name another --dir, or set CRAWL_URL")
    return None, ""


def _seconds(patience: str) -> float:
    try:
        return 0 if patience in ("0", "0s") else parse_duration(patience).total_seconds()
    except ValueError as error:
        raise InvalidError(f"--patience: {error}") from None


def _channels() -> "list[Channel]":
    from scheduler.channels import NO_CHANNEL, channels_in_variable

    try:
        channels = channels_in_variable(os.environ.get("CRAWL_ALERT_URLS", ""))
    except ValueError as error:
        raise InvalidError(f"CRAWL_ALERT_URLS: {error}") from None
    if not channels:
        raise InvalidError(NO_CHANNEL)
    return channels


def _is_recent_watch(alert: dict[str, Any]) -> bool:
    """A scheduler of version 0.1.0 ignores ``is_watch``, and lists alerts of every kind."""
    age = datetime.now(UTC) - datetime.fromisoformat(alert["opened_at"])
    return alert["kind"] == "watch" and age < WATCHES_LISTED_FOR


def _end_of(alert: dict[str, Any]) -> str:
    return "(watch)" if alert["kind"] == "watch" else local_time(alert["closed_at"])


def _describe(alert: dict[str, Any]) -> str:
    unsent = (f"Not yet sent to {name}: {why}." for name, why in alert["undelivered"].items())
    return " ".join([f"{alert['title']}.", alert["cause"], *unsent])
