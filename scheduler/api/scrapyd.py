"""scrapyd's API, for the cluster as a whole. Unlike scrapyd's, its errors have a true status."""

import math
from collections.abc import AsyncIterator
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Query, Request
from pydantic import BaseModel, Field
from starlette.datastructures import FormData, UploadFile

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.api.dependencies import (
    ADMIN,
    NEW_WORK,
    READ,
    SUBMIT,
    Db,
    Settings,
    Submitter,
    TheVault,
)
from scheduler.api.deploys import deploy
from scheduler.policy.permissions import check_permissions
from scheduler.policy.specs import JobId, JobSpec, Key, Name, Version
from scheduler.policy.states import State
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts, jobs, stats
from scheduler.store.releases import releases
from scheduler.store.tables import Job

router = APIRouter(tags=["scrapyd"], dependencies=[READ])

M = TypeVar("M", bound=BaseModel)
Reply = dict[str, Any]

MAX_LISTED = 1000
FINISHED_COUNTED = 10_000
FINISHED_LISTED = 100
PHASES = {State.QUEUED: "pending", State.RUNNING: "running"}


async def _form(request: Request) -> AsyncIterator[FormData]:
    """Read only once the token has been accepted. As in scrapyd, the query string counts too."""
    async with request.form() as form:
        yield FormData([*request.query_params.multi_items(), *form.multi_items()])


Form = Annotated[FormData, Depends(_form)]


class OfProject(BaseModel):
    project: Name


class OfVersion(OfProject):
    version: Version


class OfJob(OfProject):
    job: Key


class Upload(OfVersion):
    candidate: bool = False


class ScheduleRequest(OfProject):
    spider: str
    version: Version | None = Field(default=None, alias="_version")
    jobid: JobId | None = None
    priority: float = Field(default=0, allow_inf_nan=False)


@router.post("/addversion.json", dependencies=[ADMIN])
def add_version(form: Form, db: Db, config: Settings, vault: TheVault) -> Reply:
    """The form has `project`, `version` and the file `egg`.

    With `candidate=true` the release is not activated, and can be verified under /api/releases.
    """
    wanted, egg = _parse(Upload, form), form.get("egg")
    if not isinstance(egg, UploadFile):
        raise InvalidError("egg: send it as a file; with curl, that is -F egg=@path")
    project, version, timeout = wanted.project, wanted.version, config.deploy_timeout
    release = deploy(
        db, vault, project, version, egg.file.read(), timeout, candidate=wanted.candidate
    )
    return _ok(project=project, version=version, spiders=len(release.spiders), release=release.id)


@router.post("/schedule.json", dependencies=[NEW_WORK])
def schedule(form: Form, db: Db, caller: Submitter) -> Reply:
    """The form has `project`, `spider` and perhaps `_version`, `jobid`, `priority` and `setting`.

    Any other field is an argument for the spider.
    """
    order = _parse(ScheduleRequest, form)
    own = {"project", "spider", "_version", "jobid", "priority", "setting"}
    spec = JobSpec.model_validate(
        {
            "project": order.project,
            "spider": order.spider,
            "priority": math.ceil(order.priority),
            "settings": dict(map(_setting, form.getlist("setting"))),
            "args": {name: form.getlist(name)[0] for name in form if name not in own},
        }
    )
    check_permissions(spec, caller.role)
    with db.write() as tx:
        return _ok(jobid=jobs.submit(tx, spec, job_id=order.jobid, version=order.version).id)


@router.post("/cancel.json", dependencies=[SUBMIT])
def cancel(form: Form, db: Db, caller: Submitter) -> Reply:
    """The form has `project` and `job`. `prevstate` is null if the job had already ended."""
    wanted = _parse(OfJob, form)
    with db.write() as tx:
        job = _job(tx, wanted.job, wanted.project)
        before = PHASES.get(job.state)
        try:
            attempts.cancel(tx, job.id, caller.name)
        except ConflictError:
            before = None
    return _ok(prevstate=before)


@router.post("/delversion.json", dependencies=[ADMIN])
def delete_version(form: Form, db: Db) -> Reply:
    wanted = _parse(OfVersion, form)
    with db.write() as tx:
        releases.remove(tx, wanted.project, wanted.version)
    return _ok()


@router.post("/delproject.json", dependencies=[ADMIN])
def delete_project(form: Form, db: Db) -> Reply:
    with db.write() as tx:
        releases.remove(tx, _parse(OfProject, form).project)
    return _ok()


@router.get("/daemonstatus.json")
def daemon_status(db: Db) -> Reply:
    """As on scrapyd, `finished` stops rising: here at 10,000."""
    with db.read() as tx:
        counts, finished = stats.count_active(tx), stats.count_ended(tx, FINISHED_COUNTED)
    return _ok(pending=counts[State.QUEUED], running=counts[State.RUNNING], finished=finished)


@router.get("/status.json")
def job_status(job: str, db: Db, project: str | None = None) -> Reply:
    with db.read() as tx:
        try:
            return _ok(currstate=PHASES.get(_job(tx, job, project).state, "finished"))
        except NotFoundError:
            return _ok(currstate=None)


@router.get("/listprojects.json")
def list_project_names(db: Db) -> Reply:
    with db.read() as tx:
        return _ok(projects=[release.project for release in releases.list_active(tx)])


@router.get("/listversions.json")
def list_versions(project: str, db: Db) -> Reply:
    """Oldest first, except that the active one is last, where scrapyd's clients look for it."""
    with db.read() as tx:
        active = releases.get(tx, project)
        others = [each for each in reversed(releases.history(tx, project)) if each is not active]
    return _ok(versions=[release.version for release in (*others, active)])


@router.get("/listspiders.json")
def list_spiders(
    project: str, db: Db, version: Annotated[str | None, Query(alias="_version")] = None
) -> Reply:
    with db.read() as tx:
        return _ok(spiders=releases.get(tx, project, version).spiders)


@router.get("/listjobs.json")
def list_scrapyd_jobs(db: Db, project: str | None = None) -> Reply:
    """The newest 1,000 pending and running jobs, and the newest 100 finished ones."""
    phases = {
        "pending": ([State.QUEUED], MAX_LISTED),
        "running": ([State.RUNNING], MAX_LISTED),
        "finished": ([state for state in State if not state.active], FINISHED_LISTED),
    }
    listed = {}
    with db.read() as tx:
        if project is not None:
            releases.get(tx, project)
        for phase, (states, limit) in phases.items():
            found = jobs.list_newest(tx, limit=limit, states=states, project=project)
            pids = {each.job_number: each.pid for each in attempts.for_jobs(tx, found)}
            listed[phase] = [_entry(job, pids.get(job.number)) for job in found]
    return _ok(**listed)


def _entry(job: Job, pid: int | None) -> Reply:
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


def _job(tx: Transaction, job_or_attempt: str, project: str | None) -> Job:
    job = jobs.get(tx, attempts.job_id_of(job_or_attempt))
    if project not in (None, job.project):
        raise NotFoundError(f"job: {job.id} belongs to the project {job.project}, not {project}")
    return job


def _setting(pair: object) -> tuple[str, str]:
    if not isinstance(pair, str) or "=" not in pair:
        raise InvalidError("setting: write each as NAME=VALUE")
    name, _, value = pair.partition("=")
    return name, value


def _parse(model: type[M], form: FormData) -> M:
    return model.model_validate(dict(form))


def _ok(**fields: object) -> Reply:
    return {"status": "ok", "node_name": "cluster", **fields}
