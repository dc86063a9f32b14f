"""Creating, finding and ending jobs."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from secrets import token_hex

from sqlalchemy import or_, select

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.policy import documents, job_stats
from scheduler.policy.cuts import describe_cuts
from scheduler.policy.http_cache import PageSources
from scheduler.policy.ignored_settings import find_ignored
from scheduler.policy.lifecycle import JOB_TRANSITIONS, transition
from scheduler.policy.pins import PINS_MAY_BE_THE_CAUSE
from scheduler.policy.placement import ARCHIVE_LABEL, LIBRARIES_LABEL
from scheduler.policy.savings import describe_savings
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import (
    ACTIVE,
    CODE_FAULT_REASONS,
    Reason,
    State,
)
from scheduler.policy.verdict import Verdict
from scheduler.store.auth import secrets
from scheduler.store.cluster import counters, replicas
from scheduler.store.cluster.counters import CounterName, HistogramName
from scheduler.store.columns import Unindexed
from scheduler.store.database import Transaction
from scheduler.store.jobs import start_urls, windows
from scheduler.store.releases import releases
from scheduler.store.results import comparisons, files, scrapy_stats, series, webhooks
from scheduler.store.schedules import health_records
from scheduler.store.tables import Job, Release, Schedule, Tick
from scheduler.store.tasks import task_lists, tasks, visits


def submit(
    tx: Transaction, spec: JobSpec, *, job_id: str | None = None, version: str | None = None
) -> Job:
    """Queue a job. Submitting the same id again returns the job that it made before."""
    if job_id and (earlier := tx.find(Job, Job.id == job_id)):
        if earlier.spec != _as_stored(spec):
            raise ConflictError(f"id: {job_id!r} belongs to a different job; choose another")
        return earlier
    replicas.require_readable(tx, spec)
    job = _queue(tx, spec, releases.get_with_spider(tx, spec.project, spec.spider, version), job_id)
    tx.flush()
    return job


def require_runnable(tx: Transaction, spec: JobSpec, release: Release) -> None:
    documents.require_supported(spec)
    if spec.tasks and spec.spider not in release.take_tasks:
        raise InvalidError(f"tasks: {spec.spider} takes none; make it a crawlplatform.TaskSpider")
    secrets.require_all(tx, spec)


def submit_for_schedule(tx: Transaction, schedule: str, spec: JobSpec) -> Job:
    tx.lock(Schedule, Schedule.name == schedule)
    if active := active_for(tx, schedule):
        raise ConflictError(
            f"{schedule} already has an active job, {active.id}; wait, or cancel it"
        )
    job = submit(tx, spec)
    job.active_schedule = schedule
    attach(tx, job, schedule, None)
    return job


def submit_for_tick(
    tx: Transaction, tick: Tick, spec: JobSpec, release_of: Callable[[str, str], Release]
) -> None:
    """Queue a tick's job, usually without a query. The schedule is locked and has no active job.

    There is no caller to receive an error, so a spider that no longer exists gives a failed job.
    """
    counters.observe(
        tx, HistogramName.PLANNED_TO_ENQUEUED, (tx.now - tick.planned_at).total_seconds()
    )
    try:
        job = _queue(tx, spec, release_of(spec.project, spec.spider), None)
    except InvalidError as error:
        job = add(tx, spec, None, None)
        tx.flush()
        attach(tx, job, tick.schedule, tick.planned_at)
        end(tx, job, Verdict(Reason.CANNOT_START, f"The schedule cannot run ({error})."))
    else:
        _set_schedule(job, tick.schedule, tick.planned_at)
        job.active_schedule = tick.schedule
        windows.copy_to_tick(tick, job)


def attach(tx: Transaction, job: Job, schedule: str, planned_at: datetime | None) -> None:
    _set_schedule(job, schedule, planned_at)
    windows.show_queued(tx, job)


def retry(
    tx: Transaction, job: Job, spec: JobSpec | None = None, *, is_outdated: bool = False
) -> Job:
    """Queue a new job like a finished one, for the same tick, on the active release.

    ``is_outdated`` says that the spec is no longer the schedule's. Only the retry of a run by hand
    with the schedule's own spec is one of the schedule's own jobs.
    """
    require_retryable(job)
    spec = spec or job.spec
    if not job.schedule:
        return submit(tx, spec)
    if not (job.planned_at or is_outdated):
        return submit_for_schedule(tx, job.schedule, spec)
    tx.lock(Schedule, Schedule.name == job.schedule)
    same_window = (Job.series == job.series, Job.as_of == job.as_of, Job.replay_of.is_(None))
    if active := tx.find(Job, *same_window, Unindexed(Job.state).in_(ACTIVE)):
        raise ConflictError(f"job {active.id} is retrying it already; wait, or cancel that")
    rerun = submit(tx, spec)
    rerun.is_rerun = True
    if rerun.awaits_selection and job.task_counts and job.is_sample and job.list_number:
        # It may take the job's place in the window, so it must not lack any of the job's tasks.
        rerun.list_number, rerun.awaits_selection = job.list_number, False
        rerun.task_counts = None
        tasks.update_counts(rerun, queued=job.task_counts.ended)
    attach(tx, rerun, job.schedule, job.planned_at)
    return rerun


def require_retryable(job: Job) -> None:
    if job.state.active:
        raise ConflictError(f"job {job.id} is still {job.state}; wait, or cancel it")
    if job.on_demand:
        raise ConflictError(f"job {job.id} served POST /crawl; post its URLs again")


def end(tx: Transaction, job: Job, verdict: Verdict) -> None:
    job.state = transition(JOB_TRANSITIONS, job.state, verdict.state)
    job.reason, job.message, job.complete = verdict.reason, verdict.message, verdict.complete
    if verdict.reason in CODE_FAULT_REASONS and releases.has_unproven_pins(tx, job):
        job.message += " " + PINS_MAY_BE_THE_CAUSE.format(project=job.project)
    job.finished_at, job.active_schedule = tx.now, None
    tasks.cancel_open(tx, job)
    visits.end(tx, job)
    counters.increment(tx, CounterName.JOBS, f"{job.state} {job.reason}")
    _record_end(tx, job)


def accept(tx: Transaction, job: Job) -> None:
    """Turn a failed job into a success, because a person says that its items are right."""
    job.state = transition(JOB_TRANSITIONS, job.state, State.SUCCEEDED)
    job.reason = Reason.ACCEPTED
    job.message = f"{job.crawl_summary} It was unusual, and has been accepted."
    job.complete = job.crawl_complete and job.has_all_items
    _record_end(tx, job)


def get(tx: Transaction, job_id: str, *, lock: bool = False) -> Job:
    job = (tx.lock if lock else tx.find)(Job, Job.id == job_id)
    if job is None:
        raise NotFoundError(f"there is no job {job_id!r}; `crawlctl jobs` lists them")
    return job


def by_number(tx: Transaction, numbers: Collection[int]) -> dict[int, Job]:
    found = tx.scalars(select(Job).where(Job.number.in_(numbers))) if numbers else ()
    return {job.number: job for job in found}


def active_for(tx: Transaction, schedule: str) -> Job | None:
    return tx.find(Job, Job.active_schedule == schedule)


def active_of(tx: Transaction, schedule: str) -> list[str]:
    query = select(Job.id).where(Job.state.in_(ACTIVE), Unindexed(Job.schedule) == schedule)
    return list(tx.scalars(query.order_by(Unindexed(Job.number))))


def list_newest(
    tx: Transaction,
    *,
    limit: int,
    before: int | None = None,
    states: Sequence[State] = (),
    schedules: Collection[str] | None = None,
    search: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
    **columns: str | None,
) -> Sequence[Job]:
    """``search`` is a part of a job's id or names. ``since`` and ``until`` bound its creation."""
    wanted = {column: value for column, value in columns.items() if value is not None}
    query = select(Job).filter_by(**wanted).order_by(Job.number.desc()).limit(limit)
    if states:
        query = query.where(Job.state.in_(states))
    if schedules is not None:
        query = query.where(Job.schedule.in_(schedules))
    if before is not None:
        query = query.where(Job.number < before)
    if search:
        names = (Job.id, Job.schedule, Job.spider, Job.project)
        query = query.where(or_(*(name.icontains(search, autoescape=True) for name in names)))
    if since:
        query = query.where(Job.created_at >= since)
    if until:
        query = query.where(Job.created_at < until)
    return tx.scalars(query).all()


def ended_with_redis_keys(tx: Transaction, skip: Collection[object]) -> dict[str, int]:
    """The last generation of each such job, by its id."""
    query = select(Job.id, Job.generation).where(
        Job.has_redis_keys.is_(True), Job.finished_at.is_not(None), Job.id.not_in(skip)
    )
    return dict(tx.execute(query.limit(100)).all())


def mark_keys_freed(tx: Transaction, job_id: str) -> None:
    job = get(tx, job_id, lock=True)
    job.has_redis_keys = False
    if not job.has_archive:  # a replay needs the start URLs
        start_urls.delete_some(tx, job)  # any others expire with the job


def get_active(tx: Transaction, job_id: str) -> Job:
    job = get(tx, job_id, lock=True)
    if not job.state.active:
        raise ConflictError(f"job {job.id} has already ended: it is {job.state}")
    return job


def add(tx: Transaction, spec: JobSpec, release: Release | None, job_id: str | None) -> Job:
    """Add a queued job. It gets its number when the transaction is flushed."""
    stored = _as_stored(spec)
    job = Job(
        id=job_id or token_hex(8),
        spec=stored,
        project=spec.project,
        spider=spec.spider,
        priority=spec.priority,
        labels=required_labels(spec, release),
        series=series.for_spec(stored),
        as_of=tx.now,
        has_archive=spec.archive,
        workers=spec.workers,
        on_frontier=_uses_frontier(spec, release),
        warnings=warnings_for(spec, release) or None,
        release_id=release.id if release else None,
        version=release.version if release else None,
        state=State.QUEUED,
        not_before=tx.now,
        created_at=tx.now,
    )
    tx.add(job)
    return job


def warnings_for(spec: JobSpec, release: Release | None) -> list[str]:
    """Return a sentence for each setting that is known to have no effect on this release."""
    if not (spec.settings and release):
        return []
    is_resumable = bool(spec.tasks) or _uses_frontier(spec, release)
    return find_ignored(spec, release.settings, is_resumable=is_resumable)


def required_labels(spec: JobSpec, release: Release | None, *, replays: bool = False) -> str:
    archive = [ARCHIVE_LABEL] if spec.archive or replays else []
    libraries = [LIBRARIES_LABEL + release.id] if release and release.requirements else []
    return ",".join([*spec.labels, *archive, *libraries])


def _uses_frontier(spec: JobSpec, release: Release | None) -> bool:
    by_default = release is not None and spec.spider in release.resumable
    return spec.needs_frontier or (spec.resume is None and by_default and not spec.tasks)


def _queue(tx: Transaction, spec: JobSpec, release: Release, job_id: str | None) -> Job:
    require_runnable(tx, spec, release)
    task_list = task_lists.for_job(tx, spec.tasks) if spec.tasks else None
    job = add(tx, spec, release, job_id)
    if task_list:
        job.list_number, job.awaits_selection = task_list.number, spec.revisit is not None
        if task_list.temporary:  # its name is new each time, so use its content
            job.series = series.for_spec(spec.model_copy(update={"tasks": task_list.digest}))
        tasks.update_counts(job, queued=task_list.size)
    counters.time_to_commit(tx, HistogramName.ENQUEUE)
    return job


def _set_schedule(job: Job, schedule: str, planned_at: datetime | None) -> None:
    job.schedule, job.series = schedule, series.for_schedule(schedule)
    job.planned_at, job.as_of = planned_at, planned_at or job.as_of


def _record_end(tx: Transaction, job: Job) -> None:
    current, replaced = scrapy_stats.current_and_replaced(tx, job)
    pages, stats = PageSources.of(current, replaced), job_stats.combine(current)
    notes = [describe_cuts(stats), describe_savings(stats), pages.describe()]
    notes += files.describe_problems(tx, job)
    if job.repair_id and not job.is_repair:
        notes.append(f"It ran on the repair {job.repair_id}.")
    job.message = " ".join(filter(None, (job.message, *notes)))
    job.complete = job.complete and not pages.is_wholly_cached
    windows.record_fetch_time(tx, job)
    windows.publish(tx, job)
    if job.schedule:
        health_records.record_job(tx, job, job.schedule, from_cache=pages.is_wholly_cached)
    if job.state == State.SUCCEEDED and not job.is_verification:
        counters.increment(tx, CounterName.ITEMS, by=job.items)
    if job.state == State.SUCCEEDED and not (job.replay_of or job.is_rerun):
        tasks.close_alert(tx, job)
    if job.spec.on_finish and not job.is_verification:
        will_be_counted = comparisons.add_for_webhook(tx, job)
        webhooks.enqueue(tx, job, job.spec.on_finish, awaits_changes=will_be_counted)


def _as_stored(spec: JobSpec) -> JobSpec:
    """Replace inline tasks by their list's name, since a job is read too often to carry them."""
    return spec.model_copy(update={"tasks": spec.tasks and task_lists.name_of(spec.tasks)})
