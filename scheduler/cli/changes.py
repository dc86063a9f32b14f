"""Commands that compare jobs: changes, history and accept."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import ConflictError, InvalidError
from scheduler.cli import many_schedules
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
from scheduler.policy.globs import is_glob
from scheduler.policy.text_diffs import are_texts, diff_texts
from scheduler.policy.units import show_count

MAX_VALUE_LENGTH = 60
COMPARE_TIMEOUT_SECONDS = 600  # the scheduler sends nothing until it finds a difference


def changes(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Show what is new, changed and gone since the previous good job.

    A glob such as 'prices-*' stands for several schedules.
    """
    client = connect(folder, timeout=COMPARE_TIMEOUT_SECONDS)

    def show_changes(job: Any) -> None:
        path = api("jobs", job["id"], "changes")
        if not as_json:
            _print_changes(client, job, f"{job['schedule']}  " if is_glob(source) else "")
        elif is_glob(source):
            for each in parse_json_lines(client.stream(path)):
                print(json.dumps({"schedule": job["schedule"], **each}))
        else:
            save(client.stream(path), None)

    _for_each_job(client, source, show_changes)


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
    """Show one item over time, such as a product's price.

    A glob such as 'prices-*' stands for several schedules.
    """
    client, times = connect(folder), time_range(since, until)
    results: list[Any] = []

    def show_history(job: Any) -> None:
        pieces = client.stream(api("jobs", job["id"], "history"), key=key, **times)
        found = list(parse_json_lines(pieces))
        named = {"schedule": job["schedule"]} if is_glob(source) else {}
        if as_json:
            results.extend(named | each for each in found)
            return
        if named:
            print(f"{job['schedule']}:")
        _print_history(job, found, key, field or [])

    _for_each_job(client, source, show_history)
    if as_json:
        show({"results": results}, "", as_json=True)


def accept(source: JobOrSchedule, folder: Folder = None, as_json: AsJson = False) -> None:
    """Accept a job that failed by differing from recent runs, and make it the new baseline."""
    if is_glob(source):
        many_schedules.accept(folder, source, as_json=as_json)
        return
    client = connect(folder)
    reply = client.call("POST", api(collection_of(client, source), source, "accept"), once=True)
    lines = (f"{local_time(job['as_of'])}  {headline(job)}" for job in reply["results"])
    show(reply, "\n".join(lines), as_json=as_json)


def _for_each_job(client: Client, source: str, act: Callable[[Any], None]) -> None:
    """Act on one job, or on the newest good job of each schedule that a glob matches."""
    if not is_glob(source):
        act(resolve_job(client, source))
        return
    done = 0
    for each in client.get(api("latest", "summary"), schedules=source)["schedules"]:
        if each["job"] is None:
            show_note(f"{each['schedule']} is left out: {each['message']}")
            continue
        try:
            act(client.get(api("jobs", each["job"])))
            done += 1
        except (ConflictError, InvalidError) as error:
            show_note(f"{each['schedule']} is left out: {error}")
    if not done:
        raise ConflictError(f"no schedule that matches {source} can be compared")


def _print_changes(client: Client, job: Any, prefix: str) -> None:
    counts = dict.fromkeys(["new", "changed", "gone", "missing"], 0)
    pieces = client.stream(api("jobs", job["id"], "changes"), change=list(counts))
    for each in parse_json_lines(pieces):
        counts[each["change"]] += 1
        if each["change"] != "missing":
            line = f"{prefix}{each['change']:<8} {_brief(each['key'])}  {_differences(each)}"
            for text in (line.rstrip(), *_text_differences(each)):
                print(printable(text))
    missing = counts.pop("missing")
    total = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    caveat = "" if job["state"] == "succeeded" else f" Its state is {job['state']}."
    if missing:
        keys = show_count(missing, "key")
        caveat += (
            f" It did not reach {keys}, whose earlier items stay current."
            if job["tasks"] and job["state"] == "succeeded"
            else f" It is not complete, so nothing counts as gone: it missed {keys}."
        )
    show_note(f"{prefix}Job {job['id']} of {local_time(job['as_of'])}: {total}.{caveat}")


def _print_history(job: Any, found: list[Any], key: list[str], fields: list[str]) -> None:
    items = [
        without_volatile(each["item"], job["spec"]["volatile"]) for each in found if each["item"]
    ]
    if not items:
        show(None, f"None of {len(found):,} good jobs has the key {' '.join(key)}.", as_json=False)
        return
    names = fields or _varying(items)
    if unknown := [name for name in fields if all(value_at(item, name) is None for item in items)]:
        show_note(f"The item has never had {', '.join(unknown)}.")
    headers = ("from", "to", "jobs", *map(printable, names))
    show_table(found, headers, _history_rows(found, names), as_json=False)


def _differences(change: dict[str, Any]) -> str:
    pairs = change["fields"].items() if change["change"] == "changed" else ()
    return "; ".join(
        f"{name}: {' -> '.join(_briefs(pair))}" for name, pair in pairs if not are_texts(*pair)
    )


def _text_differences(change: dict[str, Any]) -> Iterator[str]:
    """Yield lines in the notation of ``git diff --word-diff``."""
    for name, (old, new) in change["fields"].items():
        if not are_texts(old, new):
            continue
        passages, has_more = diff_texts(old, new)
        for before, removed, added, after in passages:
            marked = f"{removed and f'[-{removed}-]'}{added and f'{{+{added}+}}'}"
            yield f"    {name}: " + re.sub(r"\s*\n\s*", " ¶ ", before + marked + after)
        if has_more:
            yield f"    {name}: and more, which --json shows"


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
