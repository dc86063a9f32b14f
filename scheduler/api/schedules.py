"""/api/schedules, and /api/cron to try a cron line out."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from crawlplatform.protocol import Role
from scheduler.api.dependencies import ADMIN, READ, SUBMIT, Db, Settings
from scheduler.api.job_views import JobView, view_job
from scheduler.api.paging import Limit, Page, Time, split
from scheduler.api.spec_validation import admit
from scheduler.policy.specs import Name, ScheduleSpec
from scheduler.policy.timing import CronTrigger
from scheduler.store.jobs import jobs
from scheduler.store.schedules import schedules
from scheduler.store.tables import Schedule

router = APIRouter(prefix="/api", tags=["schedules"], dependencies=[READ])


class ScheduleView(ScheduleSpec):
    name: str
    description: str
    next_at: datetime | None


class ScheduleBody(ScheduleSpec):
    """A spec. What GET adds to it is ignored, so a schedule can be read, edited and put back."""

    name: str | None = None
    description: str | None = None
    next_at: str | None = None

    def spec(self) -> ScheduleSpec:
        return ScheduleSpec(**self.model_dump(include=set(ScheduleSpec.model_fields)))


class CronPreview(BaseModel):
    times: list[datetime]
    description: str


@router.get("/schedules")
def list_schedules(db: Db, limit: Limit = 100, cursor: str = "") -> Page[ScheduleView]:
    with db.read() as tx:
        found = schedules.list_by_name(tx, after=cursor, limit=limit + 1)
    page, following = split(found, limit, lambda schedule: schedule.name)
    return Page(results=[_view(schedule) for schedule in page], next=following)


@router.get("/schedules/{name}")
def get_schedule(name: str, db: Db) -> ScheduleView:
    with db.read() as tx:
        return _view(schedules.get(tx, name))


@router.put("/schedules/{name}", dependencies=[ADMIN])
def put_schedule(name: Name, body: ScheduleBody, db: Db, config: Settings) -> ScheduleView:
    admit(body, Role.ADMIN, config)
    with db.write() as tx:
        schedule = schedules.save(tx, name, schedules.resolve(tx, name, body.spec()))
        if body.after:
            schedules.check_chains(tx)
        return _view(schedule)


@router.delete("/schedules/{name}", status_code=204, dependencies=[ADMIN])
def delete_schedule(name: str, db: Db) -> None:
    """Its jobs, items and coverage stay."""
    with db.write() as tx:
        schedules.remove(tx, name)
        schedules.check_chains(tx)


@router.post("/schedules/{name}/pause", dependencies=[ADMIN])
def pause_schedule(name: str, db: Db) -> ScheduleView:
    with db.write() as tx:
        return _view(schedules.set_paused(tx, name, paused=True))


@router.post("/schedules/{name}/resume", dependencies=[ADMIN])
def resume_schedule(name: str, db: Db) -> ScheduleView:
    with db.write() as tx:
        return _view(schedules.set_paused(tx, name, paused=False))


@router.post("/schedules/{name}/run", status_code=201, dependencies=[SUBMIT])
def run_schedule(name: str, db: Db) -> JobView:
    """Run it now, even if it is paused. 409 if it already has an active job."""
    with db.write() as tx:
        spec = schedules.get(tx, name).spec.job_spec()
        return view_job(tx, jobs.submit_for_schedule(tx, name, spec))


@router.get("/cron")
def preview_cron(
    expr: Annotated[str, Query(max_length=500)],
    timezone: Annotated[str, Query(max_length=64)] = "UTC",
    after: Time | None = None,
    count: Annotated[int, Query(ge=1, le=100)] = 5,
) -> CronPreview:
    cron = CronTrigger(expr, timezone, field="expr")
    times = islice(cron.times_after(after or datetime.now(UTC)), count)
    return CronPreview(times=list(times), description=cron.description)


def _view(schedule: Schedule) -> ScheduleView:
    return ScheduleView(
        **schedule.spec.model_dump(),
        name=schedule.name,
        description=schedule.spec.timing,
        next_at=schedule.next_at,
    )
