"""Which of a schedule's windows have data, and why the others have none."""

from collections import defaultdict
from datetime import datetime, timedelta

from pydantic import BaseModel, Field

from scheduler.policy.schedule_health import Pause, ScheduleHealth
from scheduler.policy.windows import WindowOutcome, outcome_of
from scheduler.services.views import Page, split_page
from scheduler.store.database import Database
from scheduler.store.schedules import globs, health_records, schedules, ticks
from scheduler.store.tables import Tick


class Window(BaseModel):
    schedule: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """Only in the windows of a glob."""
    planned_at: datetime
    outcome: WindowOutcome
    message: str
    job: str | None
    items: int
    fetched_at: datetime | None
    """When its data was fetched, if that was not in the window."""
    repair: str | None
    """The id of the repair that its job ran on."""


class WindowPage(Page[Window]):
    pauses: list[Pause]
    """The times in this page's period during which the schedule was paused, newest first."""


class Coverage(BaseModel):
    schedule: str
    windows: dict[WindowOutcome, int]


def summarize(
    db: Database, since: datetime | None, limit: int, cursor: str, glob: str = ""
) -> Page[Coverage]:
    counts: dict[str, dict[WindowOutcome, int]] = defaultdict(
        lambda: dict.fromkeys(WindowOutcome, 0)
    )
    with db.read() as tx:
        among = globs.for_filter(tx, glob) if glob else None
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1, among=among)
        page, next_cursor = split_page(found, limit, lambda schedule: schedule.name)
        start = since or tx.now - timedelta(days=1)
        rows = ticks.count_by_outcome(tx, start, after=cursor, through=next_cursor, among=among)
    for name, state, job_state, data, count in rows:
        outcome = outcome_of(state, job_state, data)
        counts[name][outcome] = counts[name].get(outcome, 0) + count
    names = sorted({schedule.name for schedule in page} | counts.keys())
    results = [Coverage(schedule=name, windows=counts[name]) for name in names]
    return Page(results=results, next=next_cursor)


def list_windows(
    db: Database,
    name: str,
    limit: int,
    cursor: datetime | None,
    since: datetime | None = None,
    outcome: WindowOutcome | None = None,
) -> WindowPage:
    with db.read() as tx:
        if ticks.latest_time(tx, name) is None:
            schedules.get(tx, name)  # raises if there never was such a schedule
        only = [ticks.has_outcome(outcome)] if outcome else []
        found = ticks.list_newest(tx, name, *only, since=since, before=cursor, limit=limit + 1)
        record = health_records.by_schedule(tx, [name]).get(name, ScheduleHealth())
    page, next_cursor = split_page(found, limit, _cursor_after)
    pauses = (
        []
        if outcome
        else record.pauses_within(page[-1].planned_at if next_cursor else since, cursor)
    )
    return WindowPage(results=list(map(_window, page)), next=next_cursor, pauses=pauses[::-1])


def list_windows_of_glob(
    db: Database,
    glob: str,
    limit: int,
    cursor: datetime | None,
    since: datetime | None = None,
    outcome: WindowOutcome | None = None,
) -> WindowPage:
    """The cursor is a time, so a page has all of the windows of its last planned time."""
    with db.read() as tx:
        own = Tick.schedule.in_(globs.for_filter(tx, glob))
        only = [own, *([ticks.has_outcome(outcome)] if outcome else [])]
        found, has_more = ticks.list_whole_times(tx, *only, since=since, before=cursor, limit=limit)
    windows = [_window(tick).model_copy(update={"schedule": tick.schedule}) for tick in found]
    return WindowPage(
        results=windows, next=_cursor_after(found[-1]) if has_more else None, pauses=[]
    )


def _cursor_after(tick: Tick) -> str:
    return f"{tick.planned_at:%Y-%m-%dT%H:%M:%S.%fZ}"


def _window(tick: Tick) -> Window:
    return Window(
        planned_at=tick.planned_at,
        outcome=outcome_of(tick.state, tick.job_state, tick.data),
        message=tick.message,
        job=tick.job_id,
        items=tick.items,
        fetched_at=tick.fetched_at,
        repair=tick.repair_id,
    )
