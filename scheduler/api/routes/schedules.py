"""/api/schedules, /api/apply, /api/coverage, and /api/cron, which previews a cron line."""

from datetime import UTC, datetime
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from scheduler.api.dependencies import ADMIN, READ, SUBMIT, Db, Limit, Settings, Time
from scheduler.api.errors import VALIDATED_LATER
from scheduler.api.responses import for_glob
from scheduler.policy.globs import is_glob
from scheduler.policy.spec_types import Name
from scheduler.policy.specs import ScheduleSpec
from scheduler.policy.timing import CronTrigger
from scheduler.policy.windows import WindowOutcome
from scheduler.services import coverage, crawl_files, many_schedules, schedules, tasks
from scheduler.services.apply import ApplyResult, apply_file
from scheduler.services.coverage import Coverage, WindowPage
from scheduler.services.crawl_files import CrawlFile
from scheduler.services.job_views import JobView
from scheduler.services.schedules import ScheduleView
from scheduler.services.tasks import FailingTasks
from scheduler.services.views import Page

router = APIRouter(prefix="/api", dependencies=[READ])

OnlyMatching = Annotated[
    str,
    Query(alias="schedules", description="Names or globs such as prices-*, separated by commas."),
]


class ScheduleBody(ScheduleSpec):
    """A spec. The fields that GET adds are ignored, so its answer can be edited and put back."""

    name: str | None = None
    description: str | None = None
    next_at: str | None = None
    health: str | None = None
    warnings: list[str] | None = None

    def spec(self) -> ScheduleSpec:
        return ScheduleSpec(**self.model_dump(include=set(ScheduleSpec.model_fields)))


class CronPreview(BaseModel):
    times: list[datetime]
    description: str


@router.get("/schedules", tags=["schedules"])
def list_schedules(
    db: Db, limit: Limit = 100, cursor: str = "", glob: OnlyMatching = ""
) -> Page[ScheduleView]:
    return schedules.list_by_name(db, limit, cursor, glob)


@router.get("/schedules/{name}", tags=["schedules"], response_model=ScheduleView)
def get_schedule(
    name: str, db: Db, limit: Limit = 100, cursor: str = ""
) -> ScheduleView | Response:
    """For a glob, the answer is a list as from /api/schedules, with `limit` and `cursor`."""
    if is_glob(name):
        return for_glob(schedules.list_by_name(db, limit, cursor, name))
    return schedules.get(db, name)


@router.get("/schedules/{name}/failing", tags=["schedules"])
def list_failing_tasks(
    name: str, db: Db, limit: Limit = 100, cursor: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> FailingTasks:
    """List the tasks whose last visit failed, starting with the one that has failed longest."""
    return tasks.list_failing(db, name, limit, cursor)


@router.put("/schedules/{name}", tags=["schedules"], dependencies=[ADMIN])
def put_schedule(name: Name, body: ScheduleBody, db: Db, config: Settings) -> ScheduleView:
    return schedules.save(db, config, name, body.spec())


@router.delete("/schedules/{name}", tags=["schedules"], status_code=204, dependencies=[ADMIN])
def delete_schedule(name: str, db: Db) -> Response:
    """Remove a schedule. Its jobs, items and coverage are kept, and an active job goes on.

    For a glob, the answer is 200, with each `name` in `results`, and with `skipped`.
    """
    if is_glob(name):
        return for_glob(many_schedules.remove(db, name))
    schedules.remove(db, name)
    return Response(status_code=204)


@router.post(
    "/schedules/{name}/pause", tags=["schedules"], response_model=ScheduleView, dependencies=[ADMIN]
)
def pause_schedule(name: str, db: Db) -> ScheduleView | Response:
    """For a glob, the answer has `results` and `skipped`."""
    if is_glob(name):
        return for_glob(many_schedules.set_paused(db, name, paused=True))
    return schedules.set_paused(db, name, paused=True)


@router.post(
    "/schedules/{name}/resume",
    tags=["schedules"],
    response_model=ScheduleView,
    dependencies=[ADMIN],
)
def resume_schedule(name: str, db: Db) -> ScheduleView | Response:
    """For a glob, the answer has `results` and `skipped`."""
    if is_glob(name):
        return for_glob(many_schedules.set_paused(db, name, paused=False))
    return schedules.set_paused(db, name, paused=False)


@router.post(
    "/schedules/{name}/run",
    tags=["schedules"],
    status_code=201,
    response_model=JobView,
    dependencies=[SUBMIT],
)
def run_schedule(name: str, db: Db) -> JobView | Response:
    """Run a schedule now, even if it is paused. The answer is 409 if it has an active job.

    For a glob, the answer has `results` and `skipped`.
    """
    if is_glob(name):
        return for_glob(many_schedules.run_now(db, name), 201)
    return schedules.run_now(db, name)


@router.post("/apply", tags=["schedules"], dependencies=[ADMIN])
def apply(
    file: Annotated[CrawlFile, VALIDATED_LATER],
    db: Db,
    config: Settings,
    dry_run: bool = False,
    prune: bool = False,
) -> ApplyResult:
    """Apply all of a crawl.toml or none of it.

    `prune` removes what the file does not list, but only in the sections that the file has.
    """
    return apply_file(db, config, crawl_files.parse(file), dry_run=dry_run, prune=prune)


@router.get("/cron", tags=["schedules"])
def preview_cron(
    expr: Annotated[str, Query(max_length=500)],
    timezone: Annotated[str, Query(max_length=64)] = "UTC",
    after: Time | None = None,
    count: Annotated[int, Query(ge=1, le=100)] = 5,
) -> CronPreview:
    cron = CronTrigger(expr, timezone, field="expr")
    times = islice(cron.times_after(after or datetime.now(UTC)), count)
    return CronPreview(times=list(times), description=cron.description)


@router.get("/coverage", tags=["coverage"])
def summarize_coverage(
    db: Db, since: Time | None = None, limit: Limit = 100, cursor: str = "", glob: OnlyMatching = ""
) -> Page[Coverage]:
    """Count each schedule's windows by outcome. `since` defaults to a day ago.

    Removed schedules that have windows in that period do not count towards `limit`.
    """
    return coverage.summarize(db, since, limit, cursor, glob)


@router.get("/coverage/{name}", tags=["coverage"])
def list_windows(
    name: str,
    db: Db,
    since: Time | None = None,
    outcome: WindowOutcome | None = None,
    limit: Limit = 100,
    cursor: Time | None = None,
) -> WindowPage:
    """List a schedule's windows, newest first, and when it was paused among them.

    For a glob, the list has the windows of all its schedules. A page ends after the last window
    of a planned time, so it can have more than `limit`.
    """
    if is_glob(name):
        return coverage.list_windows_of_glob(db, name, limit, cursor, since, outcome)
    return coverage.list_windows(db, name, limit, cursor, since, outcome)
