"""/api/coverage: which of a schedule's windows have data, and why the others have none."""

from collections import defaultdict
from datetime import datetime, timedelta
from enum import StrEnum

from fastapi import APIRouter
from pydantic import BaseModel

from scheduler.api.dependencies import READ, Db
from scheduler.api.paging import Limit, Page, Time, split
from scheduler.policy.states import Completeness, State, TickState
from scheduler.store.schedules import schedules, ticks
from scheduler.store.tables import Tick

router = APIRouter(prefix="/api/coverage", tags=["coverage"], dependencies=[READ])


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


@router.get("")
def summarize_coverage(
    db: Db, since: Time | None = None, limit: Limit = 100, cursor: str = ""
) -> Page[Coverage]:
    """Each schedule's windows, counted by outcome. `since` defaults to a day ago.

    Removed schedules that have such windows come on top of `limit`.
    """
    counts: dict[str, dict[WindowOutcome, int]] = defaultdict(
        lambda: dict.fromkeys(WindowOutcome, 0)
    )
    with db.read() as tx:
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1)
        page, following = split(found, limit, lambda schedule: schedule.name)
        start = since or tx.now - timedelta(days=1)
        census = ticks.count_by_outcome(tx, start, after=cursor, through=following)
    for name, state, job_state, data, count in census:
        counts[name][outcome_of(state, job_state, data)] += count
    names = sorted({schedule.name for schedule in page} | counts.keys())
    results = [Coverage(schedule=name, windows=counts[name]) for name in names]
    return Page(results=results, next=following)


@router.get("/{name}")
def list_windows(
    name: str, db: Db, since: Time | None = None, limit: Limit = 100, cursor: Time | None = None
) -> Page[Window]:
    """Newest first."""
    with db.read() as tx:
        if ticks.latest_time(tx, name) is None:
            schedules.get(tx, name)
        found = ticks.list_newest(tx, name, since=since, before=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda tick: f"{tick.planned_at:%Y-%m-%dT%H:%M:%S.%fZ}")
    return Page(results=[_window(tick) for tick in page], next=following)


def _window(tick: Tick) -> Window:
    return Window(
        planned_at=tick.planned_at,
        outcome=outcome_of(tick.state, tick.job_state, tick.data),
        message=tick.message,
        job=tick.job_id,
        items=tick.items,
    )


def outcome_of(state: TickState, job_state: State | None, data: Completeness) -> WindowOutcome:
    if data != Completeness.NONE:
        return WindowOutcome(data)
    if job_state is None:
        return WindowOutcome(state)
    return WindowOutcome.ACTIVE if job_state.active else WindowOutcome(job_state)
