"""A job as the API and the dashboard show it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from crawlplatform.protocol import Exit, Stats
from scheduler.policy.liveness import MAX_NODE_SILENCE
from scheduler.policy.placement import NodeCapacity, explain_wait
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason, State, WaitReason
from scheduler.policy.units import show_count, show_duration
from scheduler.services.views import from_row
from scheduler.store.cluster import nodes, pools
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts
from scheduler.store.results import scrapy_stats, series
from scheduler.store.tables import Attempt, Job


class AttemptView(BaseModel):
    id: str
    number: int
    node: str
    pid: int | None
    state: State
    reason: Reason | None
    message: str
    warning: str
    started_at: datetime | None
    finished_at: datetime | None
    exit_code: int | None
    signal: str | None
    cpu_seconds: float | None
    peak_memory: int | None
    """In bytes. This and ``cpu_seconds`` cover the whole process tree."""


class TaskProgress(BaseModel):
    """A running job's progress through its tasks, at its mean rate so far."""

    tasks_a_second: float
    seconds_left: int


class JobView(BaseModel):
    id: str
    project: str
    spider: str
    version: str | None
    schedule: str | None
    state: State
    reason: Reason | WaitReason | None
    message: str
    complete: bool
    left_out: bool
    """Whether its items stay out of its schedule's data, as when its window has better data."""
    ignores_robots: bool
    """Whether the job's project or settings have opted out of robots.txt."""
    warnings: list[str]
    """A sentence for each of its settings and arguments that is known to have no effect."""
    items: int
    files: int
    """The number of files that it wrote."""
    tasks: dict[State, int]
    """The number of tasks in each state. It is empty for a job that has no tasks."""
    tasks_not_found: int
    """How many of the tasks that succeeded got no page, because the site answered 404 or 410."""
    tasks_recovered: int
    """How many of the tasks that did not succeed have succeeded in a retry."""
    task_retries: list[str]
    """The ids of the jobs that retry its unfinished tasks, oldest first."""
    tasks_of: str | None
    """For such a retry, the id of the job whose tasks it has."""
    progress: TaskProgress | None
    replay_of: str | None
    """For a replay, the id of the job whose archive it reads."""
    is_repair: bool
    """Whether it works out a repair for the job that it replays."""
    repair: str | None
    """The id of the applied repair whose selectors it runs on."""
    planned_at: datetime | None
    as_of: datetime
    """The time that the items describe: when the job, or the job that it replays, was due."""
    fetched_at: datetime | None
    """When the pages were fetched, if that was not in the window. It is set when the job ends."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: list[AttemptView]
    spec: JobSpec
    stats: Stats | None = None
    """Scrapy's stats, combined over the attempts. It is null in a list of jobs."""


def view_job(tx: Transaction, job: Job) -> JobView:
    [view] = view_jobs(tx, [job])
    view.stats = scrapy_stats.combined(tx, job) if job.started_at else {}
    return view


def view_jobs(tx: Transaction, jobs: Sequence[Job]) -> list[JobView]:
    by_job = defaultdict(list)
    for attempt in attempts.for_jobs(tx, jobs):
        by_job[attempt.job_number].append(attempt)
    capacities = nodes.capacities(tx) if any(job.state == State.QUEUED for job in jobs) else []
    retries = series.task_retries(tx, jobs)
    return [_job_view(tx, job, by_job[job.number], retries[job.id], capacities) for job in jobs]


def _job_view(
    tx: Transaction,
    job: Job,
    job_attempts: list[Attempt],
    retries: list[Job],
    capacities: list[NodeCapacity],
) -> JobView:
    reason: Reason | WaitReason | None = job.reason
    message = job.message
    if job.state == State.QUEUED:
        reason, message = _wait_reason(tx, job, job_attempts, capacities)
    elif job.state == State.RUNNING:
        reason, message = None, _running_message(tx, job, job_attempts)
    if recovered := series.recovered(retries):
        message += f" A retry has since recovered {show_count(recovered, 'task')}."
    return from_row(
        JobView,
        job,
        reason=reason,
        message=message,
        warnings=job.warnings or [],
        files=job.files.listed,
        stats=None,
        repair=job.repair_id,
        tasks=job.task_counts.by_state() if job.task_counts else {},
        tasks_not_found=job.task_counts.not_found if job.task_counts else 0,
        tasks_recovered=recovered,
        task_retries=[each.id for each in retries],
        progress=_progress(tx, job),
        attempts=[_attempt_view(each) for each in job_attempts if each.started_at],
    )


def _progress(tx: Transaction, job: Job) -> TaskProgress | None:
    if not (job.state.active and job.started_at and job.task_counts and job.task_counts.ended):
        return None
    rate = job.task_counts.ended / max((tx.now - job.started_at).total_seconds(), 1)
    return TaskProgress(
        tasks_a_second=round(rate, 3), seconds_left=round(job.task_counts.open / rate)
    )


def _running_message(tx: Transaction, job: Job, job_attempts: list[Attempt]) -> str:
    running = [attempt for attempt in job_attempts if attempt.state == State.RUNNING]
    if all(attempt.reason for attempt in running):
        return f"Stopping. {job.message if job.is_ending or not running else running[-1].message}"
    node_names = ", ".join(sorted({attempt.node for attempt in running}))
    prefix = f"{len(running)} of {job.workers} workers on" if job.workers > 1 else "On"
    # A running job has a message without a reason only while a worker waits to join its frontier.
    waiting = max(attempt.waiting for attempt in running) or ("" if job.reason else job.message)
    quietest = min(running, key=lambda attempt: attempt.last_contact_at)
    if (silence := tx.now - quietest.last_contact_at) > MAX_NODE_SILENCE:
        waiting = f"Its attempt on {quietest.node} has been silent for {show_duration(silence)}."
    return f"{prefix} {node_names}. {waiting}".strip()


def _wait_reason(
    tx: Transaction, job: Job, job_attempts: list[Attempt], capacities: list[NodeCapacity]
) -> tuple[WaitReason, str]:
    if job_attempts and job_attempts[-1].state == State.QUEUED:
        message = f"Waiting for {job_attempts[-1].node} to start it."
        if job.items and not job.is_resumable:
            message += f" Its last attempt's items are deleted first: {job.items:,} to go."
        return WaitReason.START, message
    if job.not_before > tx.now:
        retry = f"retry {job.failures} of {job.spec.retries}"
        what = "its next worker" if job.is_resumable else retry
        pause = show_duration(job.not_before - tx.now)
        return WaitReason.BACKOFF, f"Waiting {pause} before {what}. {job.message}"
    return explain_wait(capacities, job.required_labels, is_scaled=pools.is_scaled(tx))


def _attempt_view(attempt: Attempt) -> AttemptView:
    exit_info: Exit | None = attempt.exit_info
    return from_row(
        AttemptView,
        attempt,
        exit_code=exit_info.code if exit_info else None,
        signal=exit_info.signal if exit_info else None,
        cpu_seconds=exit_info.cpu_seconds if exit_info else None,
        peak_memory=exit_info.peak_memory if exit_info else None,
    )
