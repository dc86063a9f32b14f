"""The command that shows, applies and undoes a repair of broken selectors."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import typer

from crawlplatform.client import Client
from crawlplatform.errors import InvalidError, NotFoundError
from scheduler.cli.connection import AsJson, Folder, JobOrSchedule, api, collection_of, connect
from scheduler.cli.jobs import wait_for
from scheduler.cli.output import save, show, show_note
from scheduler.policy.states import RepairState, State

RECENT_JOBS = 100


def repair(
    source: JobOrSchedule,
    diff: Annotated[bool, typer.Option("--diff", help="Print only the diff.")] = False,
    apply: Annotated[
        bool, typer.Option("--apply", help="Run the schedule on it, and refill its failed windows.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the old selectors.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Work out new selectors for a failed job, from the archive. Exits 1 unless they are usable."""
    if apply and undo:
        raise InvalidError("give only one of --apply and --undo")
    client = connect(folder)
    found = _find(client, source, may_start=not undo)
    if apply or undo:
        found = client.call("POST", api("jobs", found["id"], "repair", "undo" if undo else "apply"))
    if as_json or not diff:
        show(found, "\n".join(_describe(found)), as_json=as_json)
    if found["diff"] and not (as_json or apply or undo):
        _print_diff(found["diff"], is_alone=diff)
    if not RepairState(found["state"]).can_be_applied:
        if diff:
            show_note(found["message"])
        raise typer.Exit(1)


def _find(client: Client, name: str, *, may_start: bool) -> Any:
    """For a schedule, return the repair of its last job if that has failed, or else its newest."""
    with suppress(NotFoundError):  # an applied repair outlives its job
        if (found := client.get(api("jobs", name, "repair")))["applied_at"]:
            return found
    job = name if collection_of(client, name) == "jobs" else _last_failure(client, name)
    if job is None:
        return client.get(api("schedules", name, "repair"))
    if may_start and (working := _start(client, job)) and State(working["state"]).active:
        show_note(f"Job {working['id']} is working the repair out.")
        wait_for(client, working, quietly=True)
    return client.get(api("jobs", job, "repair"))


def _start(client: Client, job: str) -> Any:
    """A token that may only read can still see a repair that has ended."""
    with suppress(NotFoundError):
        found = client.get(api("jobs", job, "repair"))
        if found["selectors"] and found["state"] != RepairState.WORKING and not found["obstacle"]:
            return None
    return client.call("POST", api("jobs", job, "repair"))


def _last_failure(client: Client, schedule: str) -> str | None:
    jobs = client.get(api("jobs"), schedule=schedule, limit=RECENT_JOBS)["results"]
    own = (each for each in jobs if not (each["replay_of"] or State(each["state"]).active))
    last = next(own, None)
    return last["id"] if last and last["state"] == State.FAILED else None


def _describe(found: dict[str, Any]) -> Iterator[str]:
    yield f"{found['id']}  {found['message']}"
    for each in found["selectors"]:
        yield f"\n{each['file']}:{each['line']}"
        yield f"  old  {' '.join(each['old'].split())}"
        yield f"  new  {each['new'] or 'None. ' + each['why_not']}"
        yield from (f"       {old} -> {new or '?'}" for old, new in each["samples"])
        if each["new"] and not each["is_in_diff"]:
            yield "       The diff lacks it, because the source has no such literal."
    yield from ["", *(f"  {each}" for each in found["evidence"])] if found["evidence"] else ()
    if found["applied"]:
        yield f"\n{found['schedule']} runs on it until the next deploy. --undo ends that sooner."
    elif found["undone_at"]:
        yield "\nIt has been undone. Windows keep the items that it gave, until they are replayed."
    elif not found["obstacle"]:
        yield f"\n`crawlctl repair {found['id']} --apply` applies it."


def _print_diff(diff: str, *, is_alone: bool) -> None:
    """git needs the file's own bytes, which may end its lines with a carriage return."""
    text = diff if is_alone else f"\n{diff}"
    if sys.stdout.isatty():
        show(None, text.replace("\r\n", "\n").rstrip("\n"), as_json=False)
    else:
        save([text.encode()], None)
