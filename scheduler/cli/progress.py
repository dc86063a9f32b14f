"""Shows the progress of a job's tasks."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from scheduler.cli.output import show_note
from scheduler.policy.units import show_duration

LINE_EVERY_SECONDS = 10


def describe_tasks(job: dict[str, Any]) -> str:
    counts = ", ".join(f"{count:,} {state}" for state, count in job["tasks"].items() if count)
    notes = {"not found": job.get("tasks_not_found"), "recovered since": job.get("tasks_recovered")}
    counts += "".join(f"; {count:,} {note}" for note, count in notes.items() if count)
    if not (progress := job["progress"]):
        return counts
    left = show_duration(timedelta(seconds=progress["seconds_left"]))
    return f"{counts}; {progress['tasks_a_second']:,.1f}/s, {left} left"


@contextmanager
def following(job: dict[str, Any]) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Show a progress bar at a terminal, and otherwise print a line at intervals."""
    if not (job["tasks"] and sys.stderr.isatty()):
        yield _Lines()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        bar = display.add_task("")

        def update(job: dict[str, Any]) -> None:
            total = sum(job["tasks"].values())
            ended = total - job["tasks"]["queued"] - job["tasks"]["running"]
            display.update(bar, total=total, completed=ended, description=describe_tasks(job))

        yield update


class _Lines:
    def __init__(self) -> None:
        self._due = time.monotonic() + LINE_EVERY_SECONDS

    def __call__(self, job: dict[str, Any]) -> None:
        if job["tasks"] and time.monotonic() >= self._due:
            show_note(describe_tasks(job))
            self._due = time.monotonic() + LINE_EVERY_SECONDS
