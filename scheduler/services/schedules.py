"""Listing, saving, pausing, running and removing schedules."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from crawlplatform.protocol import Role
from scheduler.config import Config
from scheduler.policy import documents
from scheduler.policy.schedule_health import Condition
from scheduler.policy.specs import ScheduleSpec
from scheduler.services.job_views import JobView, view_job
from scheduler.services.spec_checks import check_spec
from scheduler.services.views import Page, split_page
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs
from scheduler.store.schedules import globs, listings, schedules
from scheduler.store.tables import Schedule


class ScheduleView(ScheduleSpec):
    name: str
    description: str
    next_at: datetime | None
    health: Condition
    warnings: list[str] = Field(default=[], exclude_if=lambda warnings: not warnings)
    """Only in the answer to PUT: a sentence for each setting that will have no effect."""


def get(db: Database, name: str) -> ScheduleView:
    with db.read() as tx:
        return _view(tx, schedules.get(tx, name))


def get_spec(db: Database, name: str) -> ScheduleSpec:
    """Return a spec to edit. One with unknown keys is refused, since saving it would drop them."""
    with db.read() as tx:
        spec = schedules.get(tx, name).spec
    documents.require_supported(spec)
    return spec


def list_by_name(db: Database, limit: int, cursor: str, glob: str = "") -> Page[ScheduleView]:
    with db.read() as tx:
        among = globs.for_filter(tx, glob) if glob else None
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1, among=among)
        page, next_cursor = split_page(found, limit, lambda schedule: schedule.name)
        return Page(results=_views(tx, page), next=next_cursor)


def save(db: Database, config: Config, name: str, spec: ScheduleSpec) -> ScheduleView:
    check_spec(spec, Role.ADMIN, config)
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        schedule = schedules.save(tx, name, schedules.resolve(tx, name, spec))
        if spec.after:
            schedules.check_chains(tx)
        return _view(tx, schedule, schedules.warnings_for(tx, spec))


def remove(db: Database, name: str) -> None:
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        schedules.remove(tx, name)
        schedules.check_chains(tx)


def set_paused(db: Database, name: str, *, paused: bool) -> ScheduleView:
    schedules.record_due_ticks(db, [name])
    with db.write() as tx:
        return _view(tx, schedules.set_paused(tx, name, paused=paused))


def run_now(db: Database, name: str) -> JobView:
    """Submit the schedule's own spec. An admin wrote it, so any submit token may run it."""
    with db.write() as tx:
        spec = schedules.get(tx, name).spec.job_spec()
        return view_job(tx, jobs.submit_for_schedule(tx, name, spec))


def _view(tx: Transaction, schedule: Schedule, warnings: Sequence[str] = ()) -> ScheduleView:
    [view] = _views(tx, [schedule])
    view.warnings = list(warnings)
    return view


def _views(tx: Transaction, found: Sequence[Schedule]) -> list[ScheduleView]:
    names = [schedule.name for schedule in found]
    statuses = listings.by_name(tx, names)
    return [
        documents.convert(
            schedule.spec,
            ScheduleView,
            name=schedule.name,
            description=schedule.spec.timing,
            next_at=schedule.next_at,
            health=status.condition if (status := statuses.get(schedule.name)) else Condition.NEW,
            warnings=[],
        )
        for schedule in found
    ]
