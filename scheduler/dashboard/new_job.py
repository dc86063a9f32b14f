"""/new-job, which runs a spider once."""

import secrets
from collections.abc import Mapping

from fastapi import APIRouter, Request, Response

from crawlplatform.errors import CrawlError, InvalidError
from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db, Settings
from scheduler.dashboard import spec_fields
from scheduler.dashboard.forms import Form, Upload, validate
from scheduler.dashboard.rendering import redirect, render
from scheduler.dashboard.session import CurrentVisitor, authorize
from scheduler.policy.spec_types import JobId
from scheduler.policy.specs import JobSpec
from scheduler.services import jobs, releases, tasks
from scheduler.services.spec_checks import check_spec
from scheduler.store.database import Database

router = APIRouter()

TEXT_FIELDS = ("project", "spider", "tasks", "engine", "proxy", "workers", "priority", "timeout")


@router.get("/new-job")
def show_form(request: Request, db: Db) -> Response:
    """The query may fill in fields, as a release's link does with its project."""
    authorize(request, Role.SUBMIT)
    filled = {name: request.query_params.get(name, "") for name in ("project", "spider")}
    return _render_form(request, db, filled)


@router.post("/new-job")
def submit(
    request: Request, form: Form, upload: Upload, visitor: CurrentVisitor, db: Db, config: Settings
) -> Response:
    authorize(request, Role.SUBMIT)
    role, read = visitor.caller.role, ""
    try:
        authorize(request, Role.SUBMIT, is_rate_limited=True)
        # The form brings the id, so that sending it twice starts one job.
        job_id = validate(JobId, form.get("id") or secrets.token_hex(8))
        check_spec(spec := _spec_of(form, has_file=upload is not None), role, config)
        if upload:
            column, encoding = (form.get(name, "").strip() for name in ("column", "encoding"))
            name = f"file-{job_id}"[:64]
            saved = tasks.save_list(
                db, role, name, upload.file, column=column, encoding=encoding, temporary=True
            )
            spec, read = spec.model_copy(update={"tasks": name}), f" {saved.summary}"
        job = jobs.submit(db, config, role, spec, job_id)
    except CrawlError as error:
        return _render_form(request, db, form, error, needs_file=upload is not None)
    return redirect(request, f"/jobs/{job.id}", f"You submitted this job.{read}")


def _spec_of(form: Mapping[str, str], *, has_file: bool) -> JobSpec:
    spec = spec_fields.read(form, TEXT_FIELDS, (*TEXT_FIELDS, "archive"))
    if has_file and "tasks" in spec:
        raise InvalidError("tasks: give either a file or a saved list")
    if not has_file and (form.get("column", "").strip() or form.get("encoding", "").strip()):
        raise InvalidError("tasks: a column or an encoding describes a file; choose the file too")
    stand_in = {"tasks": "uploaded"} if has_file else {}
    return validate(JobSpec, spec | stand_in | {"archive": bool(form.get("archive"))})


def _render_form(
    request: Request,
    db: Database,
    form: Mapping[str, str],
    error: CrawlError | None = None,
    *,
    needs_file: bool = False,
) -> Response:
    return render(
        request,
        "new_job",
        error=error,
        form=form,
        needs_file=needs_file,
        projects=releases.list_active(db),
        job_id=secrets.token_hex(8),
    )
