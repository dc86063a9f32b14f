"""The command that shows which of a schedule's windows have data."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError
from scheduler.cli.connection import AsJson, Folder, api, connect, every_result
from scheduler.cli.output import local_time, show, show_table
from scheduler.cli.times import Since, time_range
from scheduler.policy.globs import is_glob

MAX_WINDOWS = 5000
GAPS_IN_OVERVIEW = 5
HEADERS = ("planned", "windows", "outcome", "items", "job", "why")


def coverage(
    schedule: Annotated[
        str | None,
        typer.Argument(help="Show all windows of this schedule, or sum up those of a glob."),
    ] = None,
    since: Since = "24h",
    outcome: Annotated[
        str | None, typer.Option(help="Only its windows with this outcome, such as failed.")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Show which windows have data, which are partial, and why the others have none."""
    client, start = connect(folder), time_range(since)["since"]
    if schedule and outcome and is_glob(schedule):
        windows, _ = _windows(client, schedule, start, outcome)
        by_name = groupby(sorted(windows, key=itemgetter("schedule")), itemgetter("schedule"))
        rows = ((name, *_row(run)) for name, own in by_name for run in _runs(list(own)))
        show_table(windows, ("schedule", *HEADERS), rows, as_json=as_json)
        return
    if schedule and not is_glob(schedule):
        windows, pauses = _windows(client, schedule, start, outcome)
        in_order = sorted([*windows, *pauses], key=_start, reverse=True)
        show_table(windows, HEADERS, map(_row, _runs(in_order)), as_json=as_json)
        return
    if outcome:
        raise InvalidError("--outcome chooses among one schedule's windows; name the schedule")
    found = list(every_result(client, api("coverage"), schedules=schedule, since=start, limit=1000))
    if as_json:
        show({"results": found}, "", as_json=True)
        return
    lines = [line for each in found for line in _overview(client, each, start)]
    nothing = f"No schedule matches {schedule}." if schedule else "There are no schedules."
    show(None, "\n".join(lines) or nothing, as_json=False)


def _overview(client: Client, summary: dict[str, Any], start: str) -> Iterator[str]:
    name, counts = summary["schedule"], {kind: n for kind, n in summary["windows"].items() if n}
    yield f"{name}: " + (
        ", ".join(f"{n:,} {kind}" for kind, n in counts.items()) or "no window yet"
    )
    fine = {"complete", "active"}
    if counts.keys() <= fine:
        return
    windows, _ = _windows(client, name, start)
    gaps = [run for run in _runs(windows) if run[0]["outcome"] not in fine]
    for times, _, outcome, *_, why in map(_row, gaps[:GAPS_IN_OVERVIEW]):
        yield f"  {times}  {outcome}: {why}"
    if len(gaps) > GAPS_IN_OVERVIEW:
        yield f"  `crawlctl coverage {name}` shows the rest."


def _windows(
    client: Client, schedule: str, start: str, outcome: str | None = None
) -> tuple[list[Any], list[Any]]:
    """Return the windows, and a row like a window for each pause."""
    windows: list[Any] = []
    pauses: dict[str, Any] = {}
    query = {"since": start, "outcome": outcome, "limit": 1000}
    while len(windows) < MAX_WINDOWS:
        page = client.get(api("coverage", schedule), **query)
        windows += page["results"]
        pauses |= {each["since"]: _as_window(each) for each in page.get("pauses", [])}
        if not page["next"]:
            break
        query["cursor"] = page["next"]
    return windows, list(pauses.values())


def _as_window(pause: dict[str, Any]) -> dict[str, Any]:
    message = f"Until {local_time(pause['until'])}." if pause["until"] else "It is still paused."
    empty = {"job": None, "items": None}
    return {"planned_at": pause["since"], "outcome": "paused", "message": message, **empty}


def _start(window: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(window["planned_at"])


def _runs(windows: list[Any]) -> list[list[Any]]:
    """Group consecutive windows that have no job for the same reason."""
    alike = groupby(windows, key=lambda each: (each["job"], each["outcome"], each["message"]))
    return [list(run) for _, run in alike]


def _row(run: list[Any]) -> tuple[object, ...]:
    last, first = run[0], run[-1]
    times = local_time(first["planned_at"]) + (
        f" to {local_time(last['planned_at'])}" if len(run) > 1 else ""
    )
    why = "" if last["outcome"] == "complete" else last["message"]
    if fetched_at := last.get("fetched_at"):
        why = f"Fetched at {local_time(fetched_at)}. {why}"
    count = None if last["outcome"] == "paused" else len(run)
    return times, count, last["outcome"], last["items"], last["job"], why
