"""Which of a schedule's windows have data, and why the others have none."""

from collections import defaultdict
from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import BaseModel

from scheduler.policy.documents import load_member
from scheduler.policy.states import Completeness, State, TickState
from scheduler.services.views import Page, split_page
from scheduler.store.database import Database
from scheduler.store.schedules import schedules, ticks
from scheduler.store.tables import Tick


class WindowOutcome(StrEnum):
    COMPLETE = "complete"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    MISSED = "missed"
    PENDING = "pending"
    ACTIVE = "active"


class Window(BaseModel):
    planned_at: datetime
    outcome: WindowOutcome
    message: str
    job: str | None
    items: int


class Coverage(BaseModel):
    schedule: str
    windows: dict[WindowOutcome, int]


def summarize(db: Database, since: datetime | None, limit: int, cursor: str) -> Page[Coverage]:
    counts: dict[str, dict[WindowOutcome, int]] = defaultdict(
        lambda: dict.fromkeys(WindowOutcome, 0)
    )
    with db.read() as tx:
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1)
        page, next_cursor = split_page(found, limit, lambda schedule: schedule.name)
        start = since or tx.now - timedelta(days=1)
        rows = ticks.count_by_outcome(tx, start, after=cursor, through=next_cursor)
    for name, state, job_state, data, count in rows:
        outcome = outcome_of(state, job_state, data)
        counts[name][outcome] = counts[name].get(outcome, 0) + count
    names = sorted({schedule.name for schedule in page} | counts.keys())
    results = [Coverage(schedule=name, windows=counts[name]) for name in names]
    return Page(results=results, next=next_cursor)


def list_windows(
    db: Database, name: str, limit: int, cursor: datetime | None, since: datetime | None = None
) -> Page[Window]:
    with db.read() as tx:
        if ticks.latest_time(tx, name) is None:
            schedules.get(tx, name)  # raises if there never was such a schedule
        found = ticks.list_newest(tx, name, since=since, before=cursor, limit=limit + 1)
    page, next_cursor = split_page(
        found, limit, lambda tick: f"{tick.planned_at:%Y-%m-%dT%H:%M:%S.%fZ}"
    )
    return Page(results=[_window(tick) for tick in page], next=next_cursor)


def outcome_of(state: TickState, job_state: State | None, data: Completeness) -> WindowOutcome:
    if data != Completeness.NONE:
        return load_member(WindowOutcome, data)
    if job_state is None:
        return load_member(WindowOutcome, state)
    return WindowOutcome.ACTIVE if job_state.active else load_member(WindowOutcome, job_state)


def _window(tick: Tick) -> Window:
    return Window(
        planned_at=tick.planned_at,
        outcome=outcome_of(tick.state, tick.job_state, tick.data),
        message=tick.message,
        job=tick.job_id,
        items=tick.items,
    )
