"""Running spiders on the archive: to refill windows, or to verify a release."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError
from scheduler.api.dependencies import ADMIN, NEW_WORK, Db, Submitter
from scheduler.api.job_views import JobView, view_job, view_jobs
from scheduler.api.paging import Page, Time
from scheduler.api.projects import ReleaseView, view_release
from scheduler.api.spec_validation import admit_again
from scheduler.policy.specs import StrictModel
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.releases import verification
from scheduler.store.releases.verification import Verification

router = APIRouter(prefix="/api", tags=["archive"])

MAX_AT_ONCE = 1000


class Windows(StrictModel):
    since: Time
    until: Time | None = None
    failed: bool = False
    """Only those that have no good job."""


class Skipped(BaseModel):
    as_of: datetime
    job: str
    why: str


class Refill(Page[JobView]):
    skipped: list[Skipped]


class TrialView(BaseModel):
    schedule: str
    job: JobView | None
    obstacle: str
    """Why there is no job."""


@router.post("/jobs/{job_id}/replay", status_code=201, dependencies=[NEW_WORK])
def replay_job(job_id: str, db: Db, caller: Submitter) -> JobView:
    """A new job for the same planned time, which runs the active release on this one's archive."""
    with db.write() as tx:
        job = jobs.get(tx, job_id, lock=True)
        admit_again(tx, job, caller.role)
        return view_job(tx, replays.submit(tx, job))


@router.post("/schedules/{name}/replay", status_code=201, dependencies=[NEW_WORK])
def replay_schedule(name: str, windows: Windows, db: Db, caller: Submitter) -> Refill:
    """Replay each window's job, oldest first. `skipped` has those that have no archive."""
    made, skipped = [], []
    with db.write() as tx:
        found = replays.originals(tx, name, **windows.model_dump(), limit=MAX_AT_ONCE + 1)
        if len(found) > MAX_AT_ONCE:
            raise InvalidError(f"since: that is over {MAX_AT_ONCE:,} jobs; take a shorter time")
        for job in {job.as_of: job for job in found}.values():
            admit_again(tx, job, caller.role)
            try:
                made.append(replays.submit(tx, job))
            except ConflictError as error:
                skipped.append(Skipped(as_of=job.as_of, job=job.id, why=str(error)))
        return Refill(results=view_jobs(tx, made), skipped=skipped)


@router.post("/releases/{release_id}/verify", dependencies=[ADMIN])
def verify_release(release_id: str, db: Db) -> Page[TrialView]:
    """Replay each schedule's last good job with a candidate. Asking again gives the same jobs."""
    with db.write() as tx:
        begun = verification.start(tx, verification.lock_candidate(tx, release_id))
        return Page(results=[_view(tx, trial) for trial in begun])


@router.post("/releases/{release_id}/activate", dependencies=[ADMIN])
def activate_release(release_id: str, db: Db) -> ReleaseView:
    """409 unless all of the candidate's trials have succeeded."""
    with db.write() as tx:
        return view_release(
            verification.activate(tx, verification.lock_candidate(tx, release_id)), active=True
        )


def _view(tx: Transaction, trial: Verification) -> TrialView:
    job = view_job(tx, trial.job) if trial.job else None
    return TrialView(schedule=trial.schedule, job=job, obstacle=trial.skip_reason)
