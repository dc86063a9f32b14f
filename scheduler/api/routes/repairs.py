"""Repairs of broken selectors. A route takes the id of a failed job, or that of the repair."""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, RATE_LIMITED_SUBMIT, READ, Admin, Db, Submitter
from scheduler.services import repairs
from scheduler.services.job_views import JobView
from scheduler.services.repairs import RepairView

router = APIRouter(prefix="/api", tags=["repairs"])


@router.post("/jobs/{job_id}/repair", dependencies=[RATE_LIMITED_SUBMIT])
def start_repair(job_id: str, db: Db, caller: Submitter) -> JobView:
    """Answer with the job that works out this job's repair. A repeat returns the same job."""
    return repairs.start(db, caller.role, job_id)


@router.get("/jobs/{job_id}/repair", dependencies=[READ])
def get_repair(job_id: str, db: Db) -> RepairView:
    """A selector's `new` is null where no replacement is safe."""
    return repairs.of_job(db, job_id)


@router.get("/schedules/{name}/repair", dependencies=[READ])
def get_newest_repair(name: str, db: Db) -> RepairView:
    return repairs.of_schedule(db, name)


@router.post("/jobs/{job_id}/repair/apply")
def apply_repair(job_id: str, db: Db, caller: Admin) -> RepairView:
    """Run the schedule on the replacements until the next deploy, and replay its failed windows."""
    return repairs.apply(db, caller, job_id)


@router.post("/jobs/{job_id}/repair/undo", dependencies=[ADMIN])
def undo_repair(job_id: str, db: Db) -> RepairView:
    """Go back to the release's own selectors. The items that were scraped meanwhile stay."""
    return repairs.undo(db, job_id)
