"""Listing, saving, pausing, running and removing schedules."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from crawlplatform.protocol import Role
from scheduler.config import Config
from scheduler.policy import documents
from scheduler.policy.specs import ScheduleSpec
from scheduler.services.job_views import JobView, view_job
from scheduler.services.spec_checks import check_spec
from scheduler.services.views import Page, split_page
from scheduler.store.database import Database
from scheduler.store.jobs import jobs
from scheduler.store.schedules import schedules
from scheduler.store.tables import Schedule


class ScheduleView(ScheduleSpec):
    name: str
    description: str
    next_at: datetime | None
    warnings: list[str] = Field(default=[], exclude_if=lambda warnings: not warnings)
    """Only in the answer to PUT: a sentence for each setting that will have no effect."""


def get(db: Database, name: str) -> ScheduleView:
    with db.read() as tx:
        return _view(schedules.get(tx, name))


def get_spec(db: Database, name: str) -> ScheduleSpec:
    """Return a spec to edit. One with unknown keys is refused, since saving it would drop them."""
    with db.read() as tx:
        spec = schedules.get(tx, name).spec
    documents.require_supported(spec)
    return spec


def list_by_name(db: Database, limit: int, cursor: str) -> Page[ScheduleView]:
    with db.read() as tx:
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1)
    page, next_cursor = split_page(found, limit, lambda schedule: schedule.name)
    return Page(results=list(map(_view, page)), next=next_cursor)


def save(db: Database, config: Config, name: str, spec: ScheduleSpec) -> ScheduleView:
    check_spec(spec, Role.ADMIN, config)
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        schedule = schedules.save(tx, name, schedules.resolve(tx, name, spec))
        if spec.after:
            schedules.check_chains(tx)
        return _view(schedule, schedules.warnings_for(tx, spec))


def remove(db: Database, name: str) -> None:
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        schedules.remove(tx, name)
        schedules.check_chains(tx)


def set_paused(db: Database, name: str, *, paused: bool) -> ScheduleView:
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        return _view(schedules.set_paused(tx, name, paused=paused))


def run_now(db: Database, name: str) -> JobView:
    """Submit the schedule's own spec. An admin wrote it, so any submit token may run it."""
    with db.write() as tx:
        spec = schedules.get(tx, name).spec.job_spec()
        return view_job(tx, jobs.submit_for_schedule(tx, name, spec))


def _view(schedule: Schedule, warnings: Sequence[str] = ()) -> ScheduleView:
    return documents.convert(
        schedule.spec,
        ScheduleView,
        name=schedule.name,
        description=schedule.spec.timing,
        next_at=schedule.next_at,
        warnings=list(warnings),
    )
