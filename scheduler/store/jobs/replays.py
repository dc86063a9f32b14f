"""Jobs that run a spider on another job's archive."""

from collections.abc import Sequence
from datetime import datetime
from itertools import chain

from sqlalchemy import ColumnElement, Select, Text, select, type_coerce

from crawlplatform.errors import ConflictError
from scheduler.policy import documents
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import ACTIVE, Completeness
from scheduler.store.cluster import replicas
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, windows
from scheduler.store.releases import releases
from scheduler.store.results import series
from scheduler.store.results.series import OTHER_STATE, OtherJob
from scheduler.store.tables import Job, Release, Schedule
from scheduler.store.tasks import tasks

# A replay takes these keys from the schedule, where they may have been fixed along with the spider.
FROM_SCHEDULE = ("checks", "key", "volatile", "secrets", "on_finish")
# A replay reads an archive, and writes none.
NO_ARCHIVE = {"archive": False, "incremental": False}


def submit(tx: Transaction, job: Job, *, present_spec: bool = False) -> Job:
    """Queue a replay of a job on the active release, for the same schedule and time."""
    original = original_of(tx, job)
    if earlier := tx.find(
        Job, Job.replay_of == original.id, ~Job.is_verification, Job.state.in_(ACTIVE)
    ):
        raise ConflictError(f"job {earlier.id} is replaying it already; wait, or cancel that")
    spec = spec_for(tx, original, present_spec=present_spec)
    replay = _add(tx, original, spec, releases.get_with_spider(tx, spec.project, spec.spider))
    if original.schedule:
        jobs.attach(tx, replay, original.schedule, original.planned_at)
    return replay


def preview(tx: Transaction, job: Job, *, present_spec: bool = False) -> Job:
    """Return a job, not stored, with the spec and the schedule that a replay would have.

    This raises InvalidError wherever ``submit`` would.
    """
    original = original_of(tx, job)
    spec = spec_for(tx, original, present_spec=present_spec)
    releases.get_with_spider(tx, spec.project, spec.spider)
    replicas.require_readable(tx, spec)
    return Job(spec=spec, schedule=original.schedule, replay_of=original.id)


def submit_verification(tx: Transaction, job: Job, release: Release) -> Job:
    """Queue a replay that verifies a release or a repair. It has no schedule, and so no tick."""
    original = original_of(tx, job)
    replay = _add(tx, original, spec_for(tx, original), release)
    replay.is_verification, replay.planned_at = True, job.planned_at
    return replay


def spec_for(tx: Transaction, original: Job, *, present_spec: bool = False) -> JobSpec:
    """With ``present_spec``, all but the choice of tasks comes from the schedule as it is now."""
    schedule = tx.find(Schedule, Schedule.name == original.schedule)
    current = schedule.spec if schedule else original.spec
    if present_spec:
        documents.require_supported(current)
        spec = current.job_spec()
        return spec.model_copy(
            update={"tasks": original.spec.tasks, "revisit": original.spec.revisit, **NO_ARCHIVE}
        )
    if (current.project, current.spider) != (original.project, original.spider):
        current = original.spec
    for spec in (original.spec, current):
        documents.require_supported(spec)
    updated = {name: getattr(current, name) for name in FROM_SCHEDULE}
    return original.spec.model_copy(update=updated | NO_ARCHIVE)


def source_of(tx: Transaction, job: Job) -> Job:
    """Return the job that an active job replays, or the job itself if it is not a replay."""
    return jobs.get(tx, job.replay_of) if job.replay_of else job


def archived_retries(tx: Transaction, original: Job, before: datetime) -> list[Job]:
    """Return the task retries whose pages a replay of ``original`` reads too, oldest first."""
    if not original.has_unfinished_tasks:
        return []
    replays = tx.scalars(select(Job).where(Job.replay_of == original.id))
    retries = chain(*series.task_retries(tx, [original, *replays]).values())
    ended = (each for each in retries if each.finished_at and each.finished_at <= before)
    usable = (each for each in ended if each.spec.archive and each.has_archive and each.started_at)
    return sorted(usable, key=lambda each: each.number)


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
    query = _originals(tx, schedule, failed=failed).where(*series.within(since, until))
    order = (Job.as_of, Job.has_archive, series.rank(Job), Job.number)
    return tx.scalars(query.order_by(*order).limit(limit)).all()


def replayable_failures(
    tx: Transaction, schedule: str, limit: int, *conditions: ColumnElement[bool]
) -> list[Job]:
    """Return a job for each of the newest windows that have no data, but pages in the archive."""
    query = _originals(tx, schedule, failed=True).where(
        Job.has_archive, Job.started_at.is_not(None), *conditions
    )
    query = query.where(type_coerce(Job.spec, Text).contains('"archive":true'))  # not only files
    found = tx.scalars(query.order_by(Job.as_of.desc(), Job.number.desc()).limit(limit)).all()
    return list({job.as_of: job for job in reversed(found) if job.spec.archive}.values())


def verification_jobs(
    tx: Transaction, release: Release, *conditions: ColumnElement[bool]
) -> Sequence[Job]:
    query = select(Job).where(Job.release_id == release.id, Job.is_verification, *conditions)
    return tx.scalars(query.order_by(Job.number)).all()


def _originals(tx: Transaction, schedule: str, *, failed: bool) -> Select[Job]:
    recovered = (series.rank(OtherJob) > 0, OtherJob.crawl_complete | OtherJob.replay_of.is_(None))
    return select(Job).where(
        Job.series == series.require_for_schedule(tx, schedule),
        Job.replay_of.is_(None),
        Job.state.not_in(ACTIVE),
        *([series.rank(Job) == 0, ~series.has_other(*recovered)] if failed else []),
        ~series.has_other(OTHER_STATE.in_(ACTIVE)),
    )


def _add(tx: Transaction, original: Job, spec: JobSpec, release: Release) -> Job:
    replicas.require_readable(tx, spec)
    replay = jobs.add(tx, spec, release, None)
    replay.replay_of, replay.series, replay.as_of = original.id, original.series, original.as_of
    if original.left_out and not original.planned_at:
        replay.window_data = Completeness.NONE
    replay.fetched_at = windows.last_fetch([original, *archived_retries(tx, original, tx.now)])
    if original.tasks_of:  # or it would count as another retry of those tasks
        replay.series = series.for_spec(spec)
    replay.labels = jobs.required_labels(replay.spec, release, replays=True)
    # One worker, since each would read the whole archive. Live jobs go first, since they have
    # deadlines.
    replay.workers, replay.priority = 1, original.priority - 1
    if original.task_counts:
        replay.list_number = original.list_number
        tasks.update_counts(replay, queued=original.task_counts.open + original.task_counts.ended)
    tx.flush()
    return replay
