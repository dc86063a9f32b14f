"""Running a spider again on the pages that a job archived."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from crawlplatform.protocol import Role
from scheduler.services import reruns
from scheduler.services.job_views import JobView, view_job, view_jobs
from scheduler.services.reruns import WhichSpec
from scheduler.services.views import Page, from_row
from scheduler.store import batches
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.database import Database, Transaction
from scheduler.store.jobs import jobs, replays
from scheduler.store.tables import Job

MAX_REPLAYS = 1000


class SkippedWindow(BaseModel):
    as_of: datetime
    schedule: str | None = None
    job: str
    why: str


class ScheduleReplay(Page[JobView]):
    skipped: list[SkippedWindow]


def replay_job(
    db: Database, role: Role, job_id: str, spec: WhichSpec = WhichSpec.ORIGINAL
) -> JobView:
    with db.write() as tx:
        return view_job(tx, submit_replay(tx, jobs.get(tx, job_id, lock=True), role, spec))


def replay_schedule(
    db: Database,
    role: Role,
    name: str,
    since: datetime,
    until: datetime | None = None,
    *,
    failed: bool,
    spec: WhichSpec = WhichSpec.ORIGINAL,
) -> ScheduleReplay:
    return replay_all(db, role, choose_windows(db, [name], since, until, failed=failed), spec)


def choose_windows(
    db: Database, names: Sequence[str], since: datetime, until: datetime | None, *, failed: bool
) -> list[Job]:
    """Return one job of each window. With ``failed``, only of windows that have no good job."""
    found: list[Job] = []
    for name in names:
        with db.read() as tx:
            limit = MAX_REPLAYS + 1 - len(found)
            found += replays.originals(tx, name, since, until, failed=failed, limit=limit)
        if len(found) > MAX_REPLAYS:
            raise InvalidError(f"since: that is over {MAX_REPLAYS:,} jobs; choose a shorter period")
    return list({(job.series, job.as_of): job for job in found}.values())


def replayable_failures(db: Database, name: str, limit: int = MAX_REPLAYS) -> list[Job]:
    with db.read() as tx:
        return replays.replayable_failures(tx, name, limit)


def replay_all(db: Database, role: Role, chosen: Sequence[Job], spec: WhichSpec) -> ScheduleReplay:
    with db.read() as tx:
        for job in chosen:  # so that a refusal comes before the first replay is queued
            with suppress(ConflictError):
                replay = replays.preview(tx, job, present_spec=spec == WhichSpec.PRESENT)
                reruns.check_rerun(tx, replay, role)
    submitted, skipped = [], []
    for batch in batches.split(chosen, JOBS_PER_BATCH):
        with db.write() as tx:
            for job in batch:
                try:
                    submitted.append(submit_replay(tx, jobs.get(tx, job.id, lock=True), role, spec))
                except (ConflictError, NotFoundError) as error:
                    skipped.append(from_row(SkippedWindow, job, job=job.id, why=str(error)))
    with db.read() as tx:
        return ScheduleReplay(results=view_jobs(tx, submitted), skipped=skipped)


def changes_for_replay(db: Database, job_ids: Sequence[str]) -> list[str]:
    """Say how the schedule differs from the spec that a replay of one of these jobs would have."""
    with db.read() as tx:
        for job_id in job_ids:
            original = replays.original_of(tx, jobs.get(tx, job_id))
            spec = replays.spec_for(tx, original)
            replay = Job(spec=spec, schedule=original.schedule, replay_of=original.id)
            if changes := reruns.changes_since(tx, replay):
                return changes
    return []


def archived_job(db: Database, job_id: str) -> Job:
    """Return the job whose archive has this job's pages."""
    with db.read() as tx:
        return replays.original_of(tx, jobs.get(tx, job_id))


def submit_replay(tx: Transaction, job: Job, role: Role, spec: WhichSpec) -> Job:
    if is_present := spec == WhichSpec.PRESENT:
        reruns.present_spec(tx, job)  # raises if there is none
    # A replay takes its secrets and its webhook from the schedule as it is today, so it is the
    # replay that is checked and not the original. A refusal rolls the transaction back.
    replay = replays.submit(tx, job, present_spec=is_present)
    reruns.check_rerun(tx, replay, role)
    reruns.warn_if_outdated(replay, reruns.changes_since(tx, replay))
    return replay
