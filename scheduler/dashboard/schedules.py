"""/schedules and /schedules/{name}"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from crawlplatform.errors import InvalidError
from scheduler.api.dependencies import Db, Time
from scheduler.dashboard.problems import describe_gap
from scheduler.dashboard.rendering import render
from scheduler.policy.schedule_health import Condition, Pause
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.states import Completeness
from scheduler.policy.windows import WindowOutcome, outcome_of
from scheduler.services import coverage, jobs, repairs, replays, tasks
from scheduler.services.coverage import Window, WindowPage
from scheduler.services.views import split_page
from scheduler.store.database import Transaction
from scheduler.store.results import series
from scheduler.store.schedules import listings, schedules
from scheduler.store.schedules.listings import ScheduleStatus, TickRun

router = APIRouter()

SCHEDULES_PER_PAGE = 25
WINDOWS_PER_PAGE = 15
SHORT_STRIP = 20
LONG_STRIP = 60
JOBS_SHOWN = 6
FAILING_PER_PAGE = 25
UPCOMING_SHOWN = 3
# Unhealthy schedules are listed first, so a cursor is one of these marks and then a name.
UNHEALTHY, HEALTHY = "!", "."


@dataclass(frozen=True)
class History:
    """A schedule's last windows, oldest first."""

    outcomes: list[WindowOutcome]
    after_pauses: set[int]
    """The indexes in ``outcomes`` before which the schedule was paused."""
    seconds: list[float]
    items: list[int]
    """This and ``seconds`` cover only the windows that have data."""

    @classmethod
    def of(cls, runs: Sequence[TickRun], pauses: Sequence[Pause]) -> "History":
        good = [run for run in runs if run.data != Completeness.NONE]
        times = ((run.started_at, run.finished_at) for run in good)
        return cls(
            [outcome_of(run.state, run.job_state, run.data) for run in runs],
            {bisect(runs, each.since, key=lambda run: run.planned_at) for each in pauses} - {0},
            [(end - start).total_seconds() for start, end in times if start and end],
            [run.items for run in good],
        )

    @property
    def summary(self) -> str:
        return ", ".join(f"{count} {name}" for name, count in Counter(self.outcomes).items())


@router.get("/schedules")
def show_schedules(request: Request, db: Db, search: str = "", cursor: str = UNHEALTHY) -> Response:
    with db.read() as tx:
        found = _unhealthy_first(tx, search.strip(), cursor)
        entries, next_cursor = split_page(found, SCHEDULES_PER_PAGE, _cursor_after)
        names = [entry.schedule.name for entry in entries]
        runs = listings.recent_runs(tx, names, SHORT_STRIP)
    rows = [
        (entry, History.of(runs[entry.schedule.name], entry.record.pauses)) for entry in entries
    ]
    return render(request, "schedules", rows=rows, next_cursor=next_cursor, search=search)


@router.get("/schedules/{name}")
def show_schedule(
    request: Request,
    name: str,
    db: Db,
    cursor: Time | None = None,
    outcome: WindowOutcome | None = None,
    failing_from: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> Response:
    """A removed schedule still has this page, since its jobs remain and alerts link to it."""
    with db.read() as tx:
        series.require_for_schedule(tx, name)
        entry = listings.get(tx, name)
        warnings = schedules.warnings_for(tx, entry.schedule.spec) if entry else []
        runs = listings.recent_runs(tx, [name], LONG_STRIP)[name]
        gap = describe_gap(tx, name) if entry and entry.condition == Condition.GAPS else None
        repair = repairs.current(tx, name, entry.schedule.spec, entry.record) if entry else None
    windows = WindowPage(results=[], pauses=[])
    if runs:
        windows = coverage.list_windows(db, name, WINDOWS_PER_PAGE, cursor, outcome=outcome)
    upcoming = []
    if entry and not entry.schedule.spec.paused:
        with suppress(InvalidError):  # a later version stored a timing that this one cannot read
            upcoming = next_times(name, entry.schedule.spec, request.state.now, UPCOMING_SHOWN)
    return render(
        request,
        "schedule",
        name=name,
        entry=entry,
        warnings=warnings,
        gap=gap,
        repair=repair,
        history=History.of(runs, entry.record.pauses if entry else ()),
        windows=sorted([*windows.results, *windows.pauses], key=_start, reverse=True),
        next_cursor=windows.next,
        outcome=outcome,
        can_replay=bool(entry and replays.replayable_failures(db, name, limit=1)),
        jobs=jobs.list_newest(db, JOBS_SHOWN, schedule=name).results,
        upcoming=upcoming,
        failing=entry and tasks.list_failing(db, name, FAILING_PER_PAGE, failing_from),
    )


def next_times(name: str, spec: ScheduleSpec, now: datetime, count: int) -> list[datetime]:
    return list(islice(trigger.times_after(now), count)) if (trigger := spec.trigger(name)) else []


def _start(row: Window | Pause) -> datetime:
    return row.since if isinstance(row, Pause) else row.planned_at


def _unhealthy_first(tx: Transaction, search: str, cursor: str) -> list[ScheduleStatus]:
    found, after, wanted = [], cursor[1:], SCHEDULES_PER_PAGE + 1
    if not cursor.startswith(HEALTHY):
        found = listings.list_by_name(tx, unhealthy=True, limit=wanted, after=after, search=search)
        after = ""
    if left := wanted - len(found):
        found += listings.list_by_name(tx, unhealthy=False, limit=left, after=after, search=search)
    return found


def _cursor_after(entry: ScheduleStatus) -> str:
    return (UNHEALTHY if entry.is_unhealthy else HEALTHY) + entry.schedule.name
