"""Jobs that run a spider on another job's archive."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, select

from crawlplatform.errors import ConflictError
from scheduler.policy import documents
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import ACTIVE, State
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.releases import releases
from scheduler.store.results import series
from scheduler.store.results.series import OTHER_STATE, OtherJob
from scheduler.store.tables import Job, Release, Schedule
from scheduler.store.tasks import tasks

# A replay takes these keys from the schedule, where they may have been fixed along with the spider.
FROM_SCHEDULE = ("checks", "key", "volatile", "secrets", "on_finish")


def submit(tx: Transaction, job: Job) -> Job:
    """Queue a replay of a job on the active release, for the same schedule and time."""
    original = original_of(tx, job)
    if earlier := tx.find(
        Job, Job.replay_of == original.id, ~Job.is_verification, Job.state.in_(ACTIVE)
    ):
        raise ConflictError(f"job {earlier.id} is replaying it already; wait, or cancel that")
    replay = _add(tx, original, releases.get_with_spider(tx, job.project, job.spider))
    if original.schedule:
        jobs.attach(tx, replay, original.schedule, original.planned_at)
    return replay


def preview(tx: Transaction, job: Job) -> Job:
    """Return a job, not stored, with the spec and the schedule that a replay would have.

    This raises InvalidError wherever ``submit`` would.
    """
    original = original_of(tx, job)
    releases.get_with_spider(tx, job.project, job.spider)
    replicas.require_readable(tx, spec := _spec_for(tx, original))
    return Job(spec=spec, schedule=original.schedule, replay_of=original.id)


def submit_verification(tx: Transaction, job: Job, release: Release) -> Job:
    """Queue a replay that verifies a release. It has no schedule, so it changes no tick."""
    replay = _add(tx, original_of(tx, job), release)
    replay.is_verification, replay.planned_at = True, job.planned_at
    return replay


def source_of(tx: Transaction, job: Job) -> Job:
    """Return the job that an active job replays, or the job itself if it is not a replay."""
    return jobs.get(tx, job.replay_of) if job.replay_of else job


def original_of(tx: Transaction, job: Job) -> Job:
    """Return the job whose archive a replay of ``job`` would read."""
    original = tx.find(Job, Job.id == job.replay_of) if job.replay_of else job
    if original and not original.spec.archive:
        raise ConflictError(f"job {job.id} has no archive; set archive = true for future jobs")
    if not (original and original.has_archive):
        raise ConflictError(f"the archive of job {job.id} has expired; see CRAWL_KEEP_ARCHIVES")
    if original.state.active:
        raise ConflictError(f"job {job.id} is still {job.state}; wait, or cancel it")
    if not original.started_at:
        raise ConflictError(f"job {job.id} never started, so its archive is empty")
    return original


def originals(
    tx: Transaction,
    schedule: str,
    since: datetime | None,
    until: datetime | None,
    *,
    failed: bool,
    limit: int,
) -> Sequence[Job]:
    """Return a schedule's jobs that are not replays, oldest first.

    Among the jobs of one time, the best to replay comes last. A time that has an active job is left
    out, so that asking twice makes no more work.
    """
    recovered = (
        OTHER_STATE == State.SUCCEEDED,
        OtherJob.crawl_complete | OtherJob.replay_of.is_(None),
    )
    query = select(Job).where(
        Job.series == series.require_for_schedule(tx, schedule),
        Job.replay_of.is_(None),
        Job.state.not_in([*ACTIVE, State.SUCCEEDED] if failed else ACTIVE),
        ~series.has_other(OTHER_STATE.in_(ACTIVE)),
        *([~series.has_other(*recovered)] if failed else []),
        *series.within(since, until),
    )
    return tx.scalars(query.order_by(Job.as_of, Job.has_archive, Job.number).limit(limit)).all()


def verification_jobs(
    tx: Transaction, release: Release, *conditions: ColumnElement[bool]
) -> Sequence[Job]:
    query = select(Job).where(Job.release_id == release.id, Job.is_verification, *conditions)
    return tx.scalars(query.order_by(Job.number)).all()


def _add(tx: Transaction, original: Job, release: Release) -> Job:
    spec = _spec_for(tx, original)
    replicas.require_readable(tx, spec)
    replay = jobs.add(tx, spec, release, None)
    replay.replay_of, replay.series, replay.as_of = original.id, original.series, original.as_of
    replay.labels = jobs.required_labels(replay.spec, release, replays=True)
    # One worker, since each would read the whole archive. Live jobs go first, since they have
    # deadlines.
    replay.workers, replay.priority = 1, original.priority - 1
    if original.task_counts:
        replay.list_number = original.list_number
        tasks.update_counts(replay, queued=original.task_counts.open + original.task_counts.ended)
    tx.flush()
    return replay


def _spec_for(tx: Transaction, original: Job) -> JobSpec:
    schedule = tx.find(Schedule, Schedule.name == original.schedule)
    same = schedule and (schedule.spec.project, schedule.spec.spider) == (
        original.project,
        original.spider,
    )
    current = schedule.spec if schedule and same else original.spec
    for spec in (original.spec, current):
        documents.require_supported(spec)
    updated = {name: getattr(current, name) for name in FROM_SCHEDULE}
    return original.spec.model_copy(update=updated | {"archive": False})
