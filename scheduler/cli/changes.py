"""Commands that compare jobs: changes, history and accept."""

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, Any

import typer

from scheduler.cli.connection import (
    AsJson,
    Folder,
    JobOrSchedule,
    api,
    connect,
    job_of,
    kind_of,
    objects_in,
)
from scheduler.cli.jobs import headline
from scheduler.cli.output import printable, remark, save, show, show_table, when
from scheduler.cli.times import Since, Until, span
from scheduler.policy.changes import without_volatile
from scheduler.policy.fields import Fields, value_at

LONGEST_VALUE = 60
COMPARING_SECONDS = 600  # nothing is sent for as long as nothing differs


def changes(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Show what is new, changed and gone since the previous good job."""
    client = connect(folder, timeout=COMPARING_SECONDS)
    job = job_of(client, source)
    pieces = client.stream(api("jobs", job["id"], "changes"))
    if as_json:
        save(pieces, None)
        return
    counts = dict.fromkeys(["new", "changed", "gone"], 0)
    for each in objects_in(pieces):
        counts[each["change"]] += 1
        print(
            printable(f"{each['change']:<8} {_brief(each['key'])}  {_differences(each)}".rstrip())
        )
    total = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    caveat = "" if job["complete"] else " It is not complete, so nothing counts as gone."
    remark(f"Job {job['id']} of {when(job['as_of'])}: {total}.{caveat}")


def history(
    source: JobOrSchedule,
    key: Annotated[list[str], typer.Argument(help="A value for each field of the key.")],
    field: Annotated[
        list[str] | None, typer.Option("--field", "-f", show_default="those that vary")
    ] = None,
    since: Since = None,
    until: Until = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Show one item over time, such as a product's price."""
    client = connect(folder)
    job = job_of(client, source)
    pieces = client.stream(api("jobs", job["id"], "history"), key=key, **span(since, until))
    found = list(objects_in(pieces))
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
        remark(f"It has never had {', '.join(unknown)}.")
    headers = ("from", "to", "jobs", *map(printable, names))
    show_table(found, headers, _spells(found, names), as_json=as_json)


def accept(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Accept a job that failed for being unlike its schedule's recent runs as the new normal."""
    client = connect(folder)
    reply = client.call("POST", api(kind_of(client, source), source, "accept"), once=True)
    lines = (f"{when(job['as_of'])}  {headline(job)}" for job in reply["results"])
    show(reply, "\n".join(lines), as_json=as_json)


def _differences(change: dict[str, Any]) -> str:
    pairs = change["fields"].items() if change["change"] == "changed" else ()
    return "; ".join(f"{name}: {_brief(old)} -> {_brief(new)}" for name, (old, new) in pairs)


def _varying(items: list[Fields]) -> list[str]:
    """Or all, if none varies."""
    names = list(dict.fromkeys(name for item in items for name in item))
    return [n for n in names if any(item.get(n) != items[0].get(n) for item in items)] or names


def _spells(sightings: list[Any], names: list[str]) -> Iterator[tuple[object, ...]]:
    """Neighbours that agree are shown as one row."""

    def values(sighting: Any) -> list[Any] | str:
        if sighting["item"] is None:
            return "(absent)" if sighting["complete"] else "(not seen)"
        return [value_at(sighting["item"], name) for name in names]

    for agreed, group in groupby(sightings, values):
        run = list(group)
        cells = [agreed] if isinstance(agreed, str) else map(_brief, agreed)
        yield when(run[0]["as_of"]), when(run[-1]["as_of"]), len(run), *cells


def _brief(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.replace("\n", "\\n")
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 3] + "..."
