"""A job's files in the archive, and the replays that read them."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from crawlplatform.archive import filenames
from scheduler.api import responses
from scheduler.api.dependencies import (
    ADMIN,
    RATE_LIMITED_SUBMIT,
    READ,
    ArchiveStorage,
    Db,
    FileName,
    Submitter,
    Time,
)
from scheduler.policy.globs import is_glob
from scheduler.policy.spec_types import StrictModel
from scheduler.services import many_schedules, releases, replays
from scheduler.services.job_views import JobView
from scheduler.services.releases import ReleaseView, VerificationView
from scheduler.services.replays import ScheduleReplay
from scheduler.services.reruns import WhichSpec
from scheduler.services.views import Page

router = APIRouter(prefix="/api", tags=["archive"])


class ArchiveFile(BaseModel):
    name: str
    size: int
    """As stored. A download is larger, by the bodies that it takes from earlier jobs."""


class ReplayRange(StrictModel):
    since: Time
    until: Time | None = None
    failed: bool = False
    """Replay only the windows that have no good job."""
    spec: WhichSpec = WhichSpec.ORIGINAL


@router.get("/jobs/{job_id}/archive", dependencies=[READ])
def list_files(job_id: str, db: Db, storage: ArchiveStorage) -> Page[ArchiveFile]:
    """List the WARC files of a job that has ended. For a replay, they are the original job's."""
    sizes = storage.sizes(replays.archived_job(db, job_id).folder)
    return Page(
        results=[ArchiveFile(name=name, size=sizes[name]) for name in filenames.readable(sizes)]
    )


@router.get("/jobs/{job_id}/archive/{name}", dependencies=[READ], response_class=Response)
def get_file(job_id: str, name: FileName, db: Db, storage: ArchiveStorage) -> Response:
    return responses.stream_warc(storage, replays.archived_job(db, job_id), name)


@router.get("/jobs/{job_id}/screenshots/{name}.png", dependencies=[READ], response_class=Response)
def get_screenshot(job_id: str, name: FileName, db: Db, storage: ArchiveStorage) -> Response:
    """An item's `screenshot` field holds a path of this form."""
    return responses.screenshot(db, storage, job_id, name)


@router.post("/jobs/{job_id}/replay", status_code=201, dependencies=[RATE_LIMITED_SUBMIT])
def replay_job(
    job_id: str, db: Db, caller: Submitter, spec: WhichSpec = WhichSpec.ORIGINAL
) -> JobView:
    """Run the active release on this job's archive, as a new job for the same planned time."""
    return replays.replay_job(db, caller.role, job_id, spec)


@router.post("/schedules/{name}/replay", status_code=201, dependencies=[RATE_LIMITED_SUBMIT])
def replay_schedule(name: str, windows: ReplayRange, db: Db, caller: Submitter) -> ScheduleReplay:
    """Replay each window's job, oldest first. `skipped` lists the windows that have no archive.

    `name` may be a glob.
    """
    replay = many_schedules.replay if is_glob(name) else replays.replay_schedule
    return replay(db, caller.role, name, **windows.model_dump())


@router.post("/releases/{release_id}/verify", dependencies=[ADMIN])
def verify_release(release_id: str, db: Db) -> Page[VerificationView]:
    """Replay each schedule's last good job with a candidate. A repeat returns the same jobs."""
    return Page(results=releases.verify(db, release_id))


@router.post("/releases/{release_id}/activate", dependencies=[ADMIN])
def activate_release(release_id: str, db: Db) -> ReleaseView:
    """Activate a candidate. The answer is 409 unless all of its verification jobs succeeded."""
    return releases.activate(db, release_id)
