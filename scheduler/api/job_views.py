"""A job as the API shows it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from crawlplatform.protocol import Exit
from scheduler.policy.placement import NodeCapacity, explain_wait
from scheduler.policy.specs import JobSpec
from scheduler.policy.states import Reason, State, WaitReason
from scheduler.policy.units import show_duration
from scheduler.store.cluster import nodes
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts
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


class Progress(BaseModel):
    """Of a running job's tasks, at its mean pace so far."""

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
    ignores_robots: bool
    """Its project or its settings have opted out of robots.txt."""
    items: int
    tasks: dict[State, int]
    """Empty for a job that has none."""
    progress: Progress | None
    replay_of: str | None
    """The job whose archive it reads."""
    planned_at: datetime | None
    as_of: datetime
    """The time that its items stand for: when it, or the job that it replays, was due."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: list[AttemptView]
    spec: JobSpec


COMPUTED = {"attempts", "tasks", "progress"}


def view_job(tx: Transaction, job: Job) -> JobView:
    return view_jobs(tx, [job])[0]


def view_jobs(tx: Transaction, jobs: Sequence[Job]) -> list[JobView]:
    by_job = defaultdict(list)
    for attempt in attempts.for_jobs(tx, jobs):
        by_job[attempt.job_number].append(attempt)
    fleet = nodes.capacities(tx) if any(job.state == State.QUEUED for job in jobs) else []
    return [_job(tx, job, by_job[job.number], fleet) for job in jobs]


def _job(tx: Transaction, job: Job, tried: list[Attempt], fleet: list[NodeCapacity]) -> JobView:
    fields = {name: getattr(job, name) for name in JobView.model_fields.keys() - COMPUTED}
    fields["tasks"] = job.task_counts.by_state() if job.task_counts else {}
    fields["progress"] = _progress(tx, job)
    if job.state == State.QUEUED:
        fields["reason"], fields["message"] = _wait(tx, job, tried, fleet)
    elif job.state == State.RUNNING:
        fields["reason"], fields["message"] = None, _doing(job, tried)
    return JobView(**fields, attempts=[_attempt(each) for each in tried if each.started_at])


def _progress(tx: Transaction, job: Job) -> Progress | None:
    if not (job.state.active and job.started_at and job.task_counts and job.task_counts.ended):
        return None
    pace = job.task_counts.ended / max((tx.now - job.started_at).total_seconds(), 1)
    return Progress(tasks_a_second=round(pace, 3), seconds_left=round(job.task_counts.open / pace))


def _doing(job: Job, tried: list[Attempt]) -> str:
    running = [attempt for attempt in tried if attempt.state == State.RUNNING]
    if all(attempt.reason for attempt in running):
        return f"Stopping. {job.message if job.is_ending or not running else running[-1].message}"
    places = ", ".join(sorted({attempt.node for attempt in running}))
    crew = f"{len(running)} of {job.workers} workers on" if job.workers > 1 else "On"
    return f"{crew} {places}. {max(attempt.waiting for attempt in running)}".strip()


def _wait(
    tx: Transaction, job: Job, tried: list[Attempt], fleet: list[NodeCapacity]
) -> tuple[WaitReason, str]:
    if tried and tried[-1].state == State.QUEUED:
        return WaitReason.START, f"Waiting for {tried[-1].node} to start it."
    if job.not_before > tx.now:
        retry = f"retry {job.failures} of {job.spec.retries}"
        what = "its next worker" if job.is_resumable else retry
        pause = show_duration(job.not_before - tx.now)
        return WaitReason.BACKOFF, f"Waiting {pause} before {what}. {job.message}"
    return explain_wait(fleet, job.required_labels)


def _attempt(attempt: Attempt) -> AttemptView:
    ending: Exit | None = attempt.exit_info
    return AttemptView(
        id=attempt.id,
        number=attempt.number,
        node=attempt.node,
        pid=attempt.pid,
        state=attempt.state,
        reason=attempt.reason,
        message=attempt.message,
        warning=attempt.warning,
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        exit_code=ending.code if ending else None,
        signal=ending.signal if ending else None,
        cpu_seconds=ending.cpu_seconds if ending else None,
        peak_memory=ending.peak_memory if ending else None,
    )
