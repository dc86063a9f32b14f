"""/schedules/{name}/edit, and /new-schedule (/schedules/new would hide a schedule named new)."""

from typing import Any

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import ConflictError, CrawlError, InvalidError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.dashboard import schedule_form
from scheduler.dashboard.forms import Form, validate
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.schedules import next_times
from scheduler.dashboard.session import authorize
from scheduler.policy.spec_types import check_name
from scheduler.policy.specs import ScheduleSpec
from scheduler.services import releases, schedules
from scheduler.store.database import Database
from scheduler.store.schedules import listings

router = APIRouter()

TIMES_SHOWN = 5
BLANK = ScheduleSpec(spider="any", cron="0 * * * *")


@router.get("/new-schedule")
def show_new(request: Request, db: Db) -> Response:
    return _render_form(request, db, None, schedule_form.fields_of(BLANK) | {"spider": ""})


@router.get("/schedules/{name}/edit")
def show_edit(request: Request, name: str, db: Db) -> Response:
    spec = schedules.get_spec(db, name)
    return _render_form(request, db, name, schedule_form.fields_of(spec))


@router.post("/new-schedule")
@router.post("/schedules/{name}/edit")
def save(request: Request, form: Form, db: Db, config: Settings) -> Response:
    authorize(request, Role.ADMIN)
    current_name = request.path_params.get("name")
    if "preview" in form:
        return _render_form(request, db, current_name, form)
    try:
        name = _name_to_save(db, current_name, form)
        schedules.save(db, config, name, schedule_form.spec_of(form))
    except CrawlError as error:
        return _render_form(request, db, current_name, form, error)
    return redirect(request, f"/schedules/{name}", "You saved the schedule.")


def _name_to_save(db: Database, current_name: str | None, form: dict[str, str]) -> str:
    """Return the schedule's name, unless saving would replace a spec that the user never saw."""
    try:
        name = check_name(current_name or form.get("name", "").strip())
    except ValueError as error:
        raise InvalidError(f"name: {error}") from None
    with db.read() as tx:
        entry = listings.get(tx, name)
    if entry and not current_name:
        raise ConflictError(f"name: there is a schedule {name!r} already; choose another")
    revision = schedule_form.revision_of(entry.schedule.spec) if entry else ""
    if current_name and form.get("revision") != revision:
        form["revision"] = revision
        raise ConflictError(
            f"the schedule was {'changed' if entry else 'removed'} while you were editing it; "
            "save again to put yours in its place"
        )
    return name


def _render_form(
    request: Request,
    db: Database,
    name: str | None,
    form: dict[str, str],
    error: CrawlError | None = None,
) -> Response:
    authorize(request, Role.ADMIN)
    values: dict[str, Any] = {"name": name, "form": form, "projects": releases.list_active(db)}
    preview = _preview(request, name or form.get("name", "").strip(), form)
    return render(request, "schedule_form", error=error, preview=preview, **values)


def _preview(request: Request, name: str, form: dict[str, str]) -> dict[str, Any]:
    try:
        spec = validate(ScheduleSpec, {"spider": "any", **schedule_form.timing_of(form)})
        times = next_times(name, spec, request.state.now, TIMES_SHOWN)
        return {"description": spec.timing, "times": times, "zone": spec.timezone}
    except InvalidError as error:
        return {"error": str(error)}
