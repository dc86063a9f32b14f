"""Commands that compare jobs: changes, history and accept."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from scheduler.cli.connection import (
    AsJson,
    Folder,
    JobOrSchedule,
    api,
    collection_of,
    connect,
    parse_json_lines,
    resolve_job,
)
from scheduler.cli.jobs import headline
from scheduler.cli.output import local_time, printable, save, show, show_note, show_table
from scheduler.cli.times import Since, Until, time_range
from scheduler.policy.changes import differ, without_volatile
from scheduler.policy.excerpts import excerpts
from scheduler.policy.fields import Fields, value_at
from scheduler.policy.units import show_count

MAX_VALUE_LENGTH = 60
COMPARE_TIMEOUT_SECONDS = 600  # the scheduler sends nothing until it finds a difference


def changes(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Show what is new, changed and gone since the previous good job."""
    client = connect(folder, timeout=COMPARE_TIMEOUT_SECONDS)
    job = resolve_job(client, source)
    path = api("jobs", job["id"], "changes")
    if as_json:
        save(client.stream(path), None)
        return
    counts = dict.fromkeys(["new", "changed", "gone", "missing"], 0)
    for each in parse_json_lines(client.stream(path, change=list(counts))):
        counts[each["change"]] += 1
        if each["change"] != "missing":
            line = f"{each['change']:<8} {_brief(each['key'])}  {_differences(each)}"
            print(printable(line.rstrip()))
    missing = counts.pop("missing")
    total = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    caveat = "" if job["state"] == "succeeded" else f" Its state is {job['state']}."
    if missing:
        keys = show_count(missing, "key")
        caveat += f" It is not complete, so nothing counts as gone: it missed {keys}."
    show_note(f"Job {job['id']} of {local_time(job['as_of'])}: {total}.{caveat}")


def history(
    source: JobOrSchedule,
    key: Annotated[list[str], typer.Argument(help="A value for each field of the key.")],
    field: Annotated[
        list[str] | None, typer.Option("--field", "-f", show_default="the fields that vary")
    ] = None,
    since: Since = None,
    until: Until = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Show one item over time, such as a product's price."""
    client = connect(folder)
    job = resolve_job(client, source)
    pieces = client.stream(api("jobs", job["id"], "history"), key=key, **time_range(since, until))
    found = list(parse_json_lines(pieces))
    items = [
        without_volatile(each["item"], job["spec"]["volatile"]) for each in found if each["item"]
    ]
    if not (items or as_json):
        show(None, f"None of {len(found):,} good jobs has the key {' '.join(key)}.", as_json=False)
        return
    names = field or _varying(items)
    if unknown := [
        name for name in field or () if all(value_at(item, name) is None for item in items)
    ]:
        show_note(f"The item has never had {', '.join(unknown)}.")
    headers = ("from", "to", "jobs", *map(printable, names))
    show_table(found, headers, _history_rows(found, names), as_json=as_json)


def accept(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Accept a job that failed by differing from recent runs, and make it the new baseline."""
    client = connect(folder)
    reply = client.call("POST", api(collection_of(client, source), source, "accept"), once=True)
    lines = (f"{local_time(job['as_of'])}  {headline(job)}" for job in reply["results"])
    show(reply, "\n".join(lines), as_json=as_json)


def _differences(change: dict[str, Any]) -> str:
    pairs = change["fields"].items() if change["change"] == "changed" else ()
    return "; ".join(f"{name}: {' -> '.join(_briefs(pair))}" for name, pair in pairs)


def _varying(items: list[Fields]) -> list[str]:
    """Return the names of the fields that vary, or all names if none does."""
    names = list(dict.fromkeys(name for item in items for name in item))
    varying = [n for n in names if any(differ(n, items[0].get(n), item.get(n)) for item in items)]
    return varying or names


def _history_rows(snapshots: list[Any], names: list[str]) -> Iterator[tuple[object, ...]]:
    """Yield one row for each run of consecutive jobs with the same values."""

    def values(snapshot: Any) -> list[Any] | str:
        if snapshot["item"] is None:
            return "(absent)" if snapshot["complete"] else "(not seen)"
        return [value_at(snapshot["item"], name) for name in names]

    def is_same(old: list[Any] | str, new: list[Any] | str) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return old == new
        return not any(map(differ, names, old, new))

    runs: list[list[Any]] = []
    for snapshot in snapshots:
        if runs and is_same(values(runs[-1][0]), values(snapshot)):
            runs[-1].append(snapshot)
        else:
            runs.append([snapshot])
    previous = None
    for run in runs:
        if isinstance(agreed := values(run[0]), str):
            cells = [agreed]
        else:
            cells = [_briefs(pair)[1] for pair in zip(previous or agreed, agreed, strict=True)]
            previous = agreed
        start = local_time(run[0]["as_of"])
        if fetched_at := run[0].get("fetched_at"):
            start += f" (fetched {local_time(fetched_at)})"
        yield start, local_time(run[-1]["as_of"]), len(run), *cells


def _brief(value: Any) -> str:
    return _briefs([value])[0]


def _briefs(values: Sequence[Any]) -> list[str]:
    return [text.replace("\n", "\\n") for text in excerpts(values, MAX_VALUE_LENGTH, "...")]
