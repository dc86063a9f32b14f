"""/new-schedule and /schedules/{name}/edit. The first is apart, as a schedule may be called new."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError

from crawlplatform.errors import ConflictError, CrawlError, InvalidError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db
from scheduler.api.projects import list_projects
from scheduler.dashboard import schedule_form
from scheduler.dashboard.api_client import relay
from scheduler.dashboard.rendering import go_to, render
from scheduler.dashboard.schedules import next_times
from scheduler.dashboard.session import Typed, Visiting
from scheduler.policy.specs import ScheduleSpec, check_name
from scheduler.policy.validation_errors import format_errors
from scheduler.store.database import Database
from scheduler.store.schedules import listings, schedules

router = APIRouter()

TIMES_SHOWN = 5
BLANK = ScheduleSpec(spider="any", cron="0 * * * *")


@router.get("/new-schedule")
def show_new(request: Request, db: Db) -> Response:
    return _form(request, db, None, schedule_form.fields_of(BLANK) | {"spider": ""})


@router.get("/schedules/{name}/edit")
def show_edit(request: Request, name: str, db: Db) -> Response:
    with db.read() as tx:
        spec = schedules.get(tx, name).spec
    return _form(request, db, name, schedule_form.fields_of(spec))


@router.post("/new-schedule")
@router.post("/schedules/{name}/edit")
async def save(request: Request, visitor: Visiting, typed: Typed, db: Db) -> Response:
    visitor.insist_on(Role.ADMIN)
    known = request.path_params.get("name")
    if "preview" in typed:
        return await run_in_threadpool(_form, request, db, known, typed)
    try:
        name = await run_in_threadpool(_name_to_save, db, known, typed)
        await relay(request, "PUT", f"/api/schedules/{name}", schedule_form.spec_of(typed))
    except CrawlError as error:
        return await run_in_threadpool(_form, request, db, known, typed, error)
    return go_to(request, f"/schedules/{name}", "The schedule is saved.")


def _name_to_save(db: Database, known: str | None, typed: dict[str, str]) -> str:
    """PUT replaces whatever is there, and a form must not do that to what its user never saw."""
    try:
        name = check_name(known or typed.get("name", "").strip())
    except ValueError as error:
        raise InvalidError(f"name: {error}") from None
    with db.read() as tx:
        entry = listings.get(tx, name)
    if entry and not known:
        raise ConflictError(f"name: there is a schedule {name!r} already; choose another")
    edition = schedule_form.edition_of(entry.schedule.spec) if entry else ""
    if known and typed.get("edition") != edition:
        typed["edition"] = edition
        raise ConflictError(
            f"the schedule was {'changed' if entry else 'removed'} while you were editing it; "
            "save again to put yours in its place"
        )
    return name


def _form(
    request: Request,
    db: Database,
    name: str | None,
    typed: dict[str, str],
    refusal: CrawlError | None = None,
) -> Response:
    request.state.visitor.insist_on(Role.ADMIN)
    values: dict[str, Any] = {"name": name, "typed": typed, "projects": list_projects(db).results}
    preview = _preview(request, typed)
    return render(request, "schedule_form", refusal=refusal, preview=preview, **values)


def _preview(request: Request, typed: dict[str, str]) -> dict[str, Any]:
    try:
        spec = ScheduleSpec.model_validate({"spider": "any", **schedule_form.timing_of(typed)})
        return {"words": spec.timing, "times": next_times(spec, request.state.now, TIMES_SHOWN)}
    except ValidationError as error:
        return {"fault": format_errors(error.errors())}
    except InvalidError as error:
        return {"fault": str(error)}
