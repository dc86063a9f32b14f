"""scrapyd's API, for the whole cluster. Unlike scrapyd's, its errors have an error status."""

import math
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, BeforeValidator, Field

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.api.dependencies import (
    ADMIN,
    RATE_LIMITED_SUBMIT,
    READ,
    Db,
    SecretVault,
    Settings,
    Submitter,
)
from scheduler.api.forms import Form, read_form
from scheduler.api.responses import answer_head
from scheduler.policy.spec_types import JobId, Name, Version
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import State
from scheduler.services import scrapyd_jobs
from scheduler.services.deploy import DeployOptions, deploy
from scheduler.services.jobs import submit
from scheduler.services.obstacles import missing_spiders
from scheduler.store.jobs import attempts, jobs, stats
from scheduler.store.releases import releases
from scheduler.store.tables import Job

router = APIRouter(tags=["scrapyd"], dependencies=[READ])

ScrapydReply = dict[str, Any]

MAX_FINISHED_COUNTED = 10_000


# A dependency, so that the form is read only after the token is accepted.
ScrapydForm = Annotated[Form, Depends(read_form)]
EMPTY_AS_NONE = BeforeValidator(lambda text: text or None)


class ProjectForm(BaseModel):
    project: Name


class VersionForm(ProjectForm):
    version: Version


class CancelForm(ProjectForm):
    job: str = Field(pattern=r"^[^\x00]*$")


class UploadForm(VersionForm, DeployOptions):
    pass


class ScheduleForm(ProjectForm):
    spider: str
    version: Annotated[Version | None, EMPTY_AS_NONE] = Field(default=None, alias="_version")
    jobid: Annotated[JobId | None, EMPTY_AS_NONE] = None
    priority: float = Field(default=0, allow_inf_nan=False)


@router.post("/addversion.json", dependencies=[ADMIN])
def add_version(form: ScrapydForm, db: Db, config: Settings, vault: SecretVault) -> ScrapydReply:
    """The form has `project`, `version` and `egg`, which is a file or a plain field.

    With `candidate=true` the release is not activated, and can be verified under /api/releases.
    `upgrade=true` chooses the libraries' versions afresh. `strict_pins=true` refuses an egg if the
    platform would set one of its pins aside.
    """
    fields, egg = form.parse(UploadForm), form.data("egg")
    project, version, timeout = fields.project, fields.version, config.deploy_timeout
    deployed = deploy(db, vault, project, version, egg, timeout, fields)
    with db.read() as tx:
        warnings = missing_spiders(tx, [deployed.release])
    return _ok(
        project=project,
        version=version,
        spiders=len(deployed.release.spiders),
        release=deployed.release.id,
        notices=deployed.release.notices,
        library_changes=deployed.library_changes,
        **({"warnings": warnings} if warnings else {}),
    )


@router.post("/schedule.json", dependencies=[RATE_LIMITED_SUBMIT])
def schedule(form: ScrapydForm, db: Db, config: Settings, caller: Submitter) -> ScrapydReply:
    """Submit a job for the form's `project` and `spider`.

    The form may also have `_version`, `jobid`, `priority` and `setting`. Any other field is an
    argument for the spider.
    """
    fields = form.parse(ScheduleForm)
    reserved = {"project", "spider", "_version", "jobid", "priority", "setting"}
    spec = JobSpec.model_validate(
        {
            "project": fields.project,
            "spider": fields.spider,
            "priority": math.ceil(fields.priority),
            "settings": dict(map(_setting, form.texts("setting"))),
            "args": {name: form.texts(name)[0] for name in form if name not in reserved},
        }
    )
    job = submit(db, config, caller.role, spec, fields.jobid, fields.version)
    return _ok(jobid=job.id) | ({"warnings": job.warnings} if job.warnings else {})


@router.post("/cancel.json")
def cancel(form: ScrapydForm, db: Db, caller: Submitter) -> ScrapydReply:
    """The form has `project` and `job`. `prevstate` is null if the job is unknown or has ended."""
    fields, before = form.parse(CancelForm), None
    with db.write() as tx:
        if job := scrapyd_jobs.find(tx, fields.job, fields.project):
            with suppress(ConflictError):
                before = scrapyd_jobs.phase_of(jobs.get_active(tx, job.id))
                attempts.cancel(tx, job.id, caller.name)
        else:
            releases.get(tx, fields.project)
    return _ok(prevstate=before)


@router.post("/delversion.json", dependencies=[ADMIN])
def delete_version(form: ScrapydForm, db: Db) -> ScrapydReply:
    """Delete every release that has this `version`, or the one release whose id it is."""
    fields = form.parse(VersionForm)
    with db.write() as tx:
        history = releases.history(tx, fields.project)
        ids = [each.id for each in history if each.version == fields.version]
        for each in ids or [fields.version]:
            releases.remove(tx, fields.project, each)
    return _ok()


@router.post("/delproject.json", dependencies=[ADMIN])
def delete_project(form: ScrapydForm, db: Db) -> ScrapydReply:
    with db.write() as tx:
        releases.remove(tx, form.parse(ProjectForm).project)
    return _ok()


@router.get("/daemonstatus.json")
def daemon_status(db: Db) -> ScrapydReply:
    """Count the jobs. As in scrapyd, `finished` has a ceiling, which here is 10,000."""
    with db.read() as tx:
        counts, finished = stats.count_active(tx), stats.count_ended(tx, MAX_FINISHED_COUNTED)
    return _ok(pending=counts[State.QUEUED], running=counts[State.RUNNING], finished=finished)


@router.get("/status.json")
def job_status(job: str, db: Db, project: str | None = None) -> ScrapydReply:
    with db.read() as tx:
        found = scrapyd_jobs.find(tx, job, project)
    return _ok(currstate=found and scrapyd_jobs.phase_of(found))


@router.get("/listprojects.json")
def list_project_names(db: Db) -> ScrapydReply:
    with db.read() as tx:
        return _ok(projects=[release.project for release in releases.list_active(tx)])


@router.get("/listversions.json")
def list_versions(project: str, db: Db) -> ScrapydReply:
    """List versions, oldest first. The active one is last, where scrapyd's clients expect it."""
    with db.read() as tx:
        try:
            active = releases.get(tx, project)
        except NotFoundError:
            return _ok(versions=[])
        newest_first = dict.fromkeys(
            each.version for each in (active, *releases.history(tx, project))
        )
    return _ok(versions=list(reversed(newest_first)))


@router.get("/listspiders.json")
def list_spiders(
    project: str, db: Db, version: Annotated[str | None, Query(alias="_version")] = None
) -> ScrapydReply:
    with db.read() as tx:
        return _ok(spiders=releases.get(tx, project, version or None).spiders)


@router.get("/listjobs.json")
def list_scrapyd_jobs(db: Db, project: str | None = None) -> ScrapydReply:
    """List the newest 1,000 pending and 1,000 running jobs, and the 100 that finished last."""
    listed = scrapyd_jobs.list_by_phase(db, project)
    return _ok(
        **{phase: [_entry(each.job, each.pid) for each in listed[phase]] for phase in listed}
    )


answer_head(router)


def _entry(job: Job, pid: int | None) -> ScrapydReply:
    times = {"start_time": job.started_at or job.finished_at, "end_time": job.finished_at}
    return {
        "id": job.id,
        "project": job.project,
        "spider": job.spider,
        "version": job.version,
        "args": job.spec.args,
        "settings": job.spec.settings,
        "pid": pid,
        **{name: f"{time:%Y-%m-%d %H:%M:%S.%f}" for name, time in times.items() if time},
        "log_url": f"/api/jobs/{job.id}/log",
        "items_url": f"/api/jobs/{job.id}/items",
        "state": job.state,
        "reason": job.reason,
    }


def _setting(pair: str) -> tuple[str, str]:
    if "=" not in pair:
        raise InvalidError("setting: write each as NAME=VALUE")
    name, _, value = pair.partition("=")
    return name, value


def _ok(**fields: object) -> ScrapydReply:
    return {"status": "ok", "node_name": "cluster", **fields}
