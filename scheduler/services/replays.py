"""Running a spider again on the pages that a job archived."""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.services.job_views import JobView, view_job, view_jobs
from scheduler.services.spec_checks import check_rerun
from scheduler.services.views import Page
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.tables import Job

MAX_REPLAYS = 1000


class SkippedWindow(BaseModel):
    as_of: datetime
    job: str
    why: str


class ScheduleReplay(Page[JobView]):
    skipped: list[SkippedWindow]


def replay_job(db: Database, role: Role, job_id: str) -> JobView:
    with db.write() as tx:
        return view_job(tx, submit_replay(tx, jobs.get(tx, job_id, lock=True), role))


def replay_schedule(
    db: Database,
    role: Role,
    name: str,
    since: datetime,
    until: datetime | None = None,
    *,
    failed: bool,
) -> ScheduleReplay:
    """Replay one job of each window. With ``failed``, only of windows that have no good job."""
    with db.read() as tx:
        found = replays.originals(tx, name, since, until, failed=failed, limit=MAX_REPLAYS + 1)
        if len(found) > MAX_REPLAYS:
            raise InvalidError(f"since: that is over {MAX_REPLAYS:,} jobs; choose a shorter period")
        chosen = list({job.as_of: job for job in found}.values())
        for job in chosen:  # so that a refusal comes before the first replay is queued
            with suppress(ConflictError):
                check_rerun(tx, replays.preview(tx, job), role)
    submitted, skipped = [], []
    for batch in batches.split(chosen, JOBS_PER_BATCH):
        with db.write() as tx:
            for job in batch:
                try:
                    submitted.append(submit_replay(tx, jobs.get(tx, job.id, lock=True), role))
                except (ConflictError, NotFoundError) as error:
                    skipped.append(SkippedWindow(as_of=job.as_of, job=job.id, why=str(error)))
    with db.read() as tx:
        return ScheduleReplay(results=view_jobs(tx, submitted), skipped=skipped)


def archive_folder(db: Database, job_id: str) -> str:
    with db.read() as tx:
        return replays.original_of(tx, jobs.get(tx, job_id)).folder


def submit_replay(tx: Transaction, job: Job, role: Role) -> Job:
    # A replay takes its secrets and its webhook from the schedule as it is today, so it is the
    # replay that is checked and not the original. A refusal rolls the transaction back.
    replay = replays.submit(tx, job)
    check_rerun(tx, replay, role)
    return replay
