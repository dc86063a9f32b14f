"""Attempts, from their claim by a node to their verdict.

An attempt is judged only once its node has sent the end of its log and its exit. So a job that
shows as finished has all of its items and its whole log.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import func, select

from crawlplatform.cluster.frontier import START
from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MAX_WARNINGS, AttemptClaim, Exit, FinalReport, Report, WorkUnit
from scheduler.policy import documents
from scheduler.policy.lifecycle import (
    ATTEMPT_TRANSITIONS,
    JOB_TRANSITIONS,
    NO_LONGER_NEEDED,
    transition,
)
from scheduler.policy.states import ACTIVE, Reason, State
from scheduler.policy.verdict import RESTARTED, Verdict, judge, judge_worker
from scheduler.store.auth import tokens
from scheduler.store.cluster import counters
from scheduler.store.cluster.counters import HistogramName
from scheduler.store.database import Transaction
from scheduler.store.jobs import generations, jobs, lifecycle
from scheduler.store.repairs import repairs
from scheduler.store.results import data_checks, logs, unit_outcomes
from scheduler.store.tables import Attempt, Job, Node
from scheduler.store.tasks import task_claims, visits


def attempt_id(job: Job, number: int) -> str:
    """The first attempt has its job's id, so that scrapyd's pages show the id that users know."""
    return job.id if number == 1 else f"{job.id}.{number}"


def job_id_of(attempt_id: str) -> str:
    return attempt_id.partition(".")[0]


def lock(tx: Transaction, attempt_id: str) -> tuple[Job, Attempt] | None:
    job = tx.lock_by(Job, Job.id, job_id_of(attempt_id))
    attempt = tx.lock_by(Attempt, Attempt.id, attempt_id)
    return (job, attempt) if job and attempt else None


def lock_authenticated(tx: Transaction, attempt_id: str, token: str) -> tuple[Job, Attempt]:
    found = lock(tx, attempt_id)
    if found is None or found[1].token_digest != tokens.digest(token):
        raise ConflictError(f"attempt {attempt_id} is unknown, or this is not its token")
    return found


def lock_running(tx: Transaction, attempt_id: str, token: str) -> tuple[Job, Attempt]:
    """Lock an attempt for one of its own writes. Refuse it if it has ended or been replaced."""
    job, attempt = lock_authenticated(tx, attempt_id, token)
    if attempt.state != State.RUNNING:
        raise ConflictError(f"attempt {attempt.id} has already ended ({attempt.reason})")
    if _is_outdated(job, attempt):
        raise ConflictError(f"job {job.id} has started over, without attempt {attempt.id}")
    if attempt.report is None:  # a process that lingers after its report must not keep its job open
        attempt.last_contact_at = tx.now
    return job, attempt


def claim(
    tx: Transaction, attempt_id: str, request: AttemptClaim, *, has_redis: bool
) -> tuple[Job, Attempt] | None:
    """Start an attempt. None means that a batch of old results was deleted first; call again."""
    node = tx.find(Node, Node.id == request.node_id, Node.key == request.node_key)
    found = lock(tx, attempt_id)
    if node is None or found is None or found[1].node_id != node.id:
        raise ConflictError(f"attempt {attempt_id} is not for this node, or has expired")
    job, attempt = found
    if attempt.state != State.QUEUED:
        return lock_running(tx, attempt_id, request.token)  # succeeds only for a repeated claim
    if not has_redis and job.on_frontier:
        _do_without_frontier(tx, job, attempt)
    if not job.is_resumable:
        if job.started_at and generations.discard_some(tx, job):
            attempt.last_contact_at = tx.now  # or the attempt would expire as unclaimed
            return None
        job.generation += 1
    _observe_start(tx, job, attempt)
    attempt.state = transition(ATTEMPT_TRANSITIONS, attempt.state, State.RUNNING)
    attempt.token_digest = tokens.digest(request.token)
    attempt.started_at = attempt.last_contact_at = attempt.progressed_at = tx.now
    if job.state == State.QUEUED:
        job.state = transition(JOB_TRANSITIONS, job.state, State.RUNNING)
        if job.started_at is None:
            job.started_at = tx.now
            visits.begin(tx, job)
            repairs.assign(tx, job)
    job.reason, job.message = None, ""
    logs.append_scheduler_line(tx, job, f"attempt {attempt.number} starts on {attempt.node}")
    return job, attempt


def withdraw(tx: Transaction, attempt_id: str, node_id: str) -> bool:
    """Free a job whose attempt was never claimed. No process ran, so it costs no retry."""
    found = lock(tx, attempt_id)
    if found is None or (found[1].state, found[1].node_id) != (State.QUEUED, node_id):
        return False
    tx.delete(found[1])
    return True


def join_frontier(job: Job, attempt: Attempt, generation: int) -> bool:
    """Attach an attempt to a frontier that exists, unless the job has moved on from it."""
    if job.generation == generation:
        attempt.generation = generation
        if job.reason is None:
            job.message = ""
    return attempt.generation == generation


def wait_for_redis(tx: Transaction, job: Job, attempt: Attempt, outage: str) -> None:
    """Show on the job why an attempt cannot join its frontier. That wait is not a stall."""
    attempt.progressed_at = tx.now
    if job.reason is None:
        if not job.message:
            logs.append_scheduler_line(tx, job, f"attempt {attempt.number} waits: {outage}")
        job.message = f"Waiting, because {outage.rstrip('.')}."


def store_units(tx: Transaction, job: Job, attempt: Attempt, done: Sequence[WorkUnit]) -> None:
    unit_outcomes.save(tx, job, done)
    if requests := sum(unit.last and unit.id != START for unit in done):
        attempt.units, job.crashes = attempt.units + requests, 0


def has_queued_tasks(tx: Transaction, attempt_id: str, token: str) -> bool:
    own = (Attempt.id == attempt_id, Attempt.token_digest == tokens.digest(token))
    task_counts = tx.scalar(select(Job.task_counts).where(Attempt.job_number == Job.number, *own))
    if task_counts is None:
        raise ConflictError(f"attempt {attempt_id} has no tasks, or this is not its token")
    return task_counts.queued > 0


def record_report(job: Job, attempt: Attempt, report: FinalReport) -> None:
    if report.items != job.items and not (report.boot_error or job.is_resumable):
        raise ConflictError(f"the attempt sent {report.items} items, but {job.items} are stored")
    attempt.report = documents.convert(report, Report)
    attempt.stats = report.stats or attempt.stats
    if report.warnings:
        job.warnings = list(dict.fromkeys([*(job.warnings or ()), *report.warnings]))[:MAX_WARNINGS]
    job.ignores_robots |= report.ignores_robots


def record_exit(tx: Transaction, job: Job, attempt: Attempt, exit_info: Exit) -> None:
    """Store an exit and end the attempt. Repeat this for as long as the attempt is running."""
    attempt.exit_info = exit_info
    if attempt.state == State.RUNNING:
        attempt.last_contact_at = tx.now
        end(tx, job, attempt)


def end(tx: Transaction, job: Job, attempt: Attempt, otherwise: Verdict | None = None) -> None:
    """Judge and end a running attempt. ``otherwise`` is the verdict if nothing better is known.

    If its unfinished tasks have many items, this only deletes a batch of them, and the attempt
    keeps running until a later call.
    """
    if job.task_counts and task_claims.trim_held(tx, job, attempt):
        return
    stop = Verdict(attempt.reason, attempt.message) if attempt.reason else otherwise
    if _is_outdated(job, attempt):
        verdict = RESTARTED
    elif job.is_resumable:
        noun = "task" if job.task_counts else "request"
        verdict = judge_worker(
            attempt.report, attempt.exit_info, stop, units=attempt.units, of=noun
        )
    else:
        verdict = judge(job.spec.checks, attempt.report, attempt.exit_info, stop)
        verdict = data_checks.check(tx, job, verdict)
    lifecycle.end_attempt(tx, job, attempt, verdict)


def cancel(tx: Transaction, job_id: str, by: str) -> Job:
    job = jobs.get_active(tx, job_id)
    lifecycle.cancel(tx, job, Verdict(Reason.CANCELLED, f"Cancelled with the token {by}."))
    return job


def for_jobs(tx: Transaction, found: Iterable[Job]) -> Sequence[Attempt]:
    query = select(Attempt).where(Attempt.job_number.in_([job.number for job in found]))
    return tx.scalars(query.order_by(Attempt.number)).all()


def list_active(tx: Transaction) -> Sequence[Attempt]:
    return tx.scalars(select(Attempt).where(Attempt.state.in_(ACTIVE))).all()


def count_active(tx: Transaction) -> int:
    return tx.execute(select(func.count()).where(Attempt.state.in_(ACTIVE))).scalar_one()


def active_on_node(tx: Transaction, node_id: str, limit: int) -> Sequence[tuple[Job, Attempt]]:
    query = select(Job, Attempt).join(Attempt, Attempt.job_number == Job.number)
    own = query.where(Attempt.node_id == node_id, Attempt.state.in_(ACTIVE))
    return [(job, attempt) for job, attempt in tx.execute(own.order_by(Job.number).limit(limit))]


def _do_without_frontier(tx: Transaction, job: Job, attempt: Attempt) -> None:
    job.on_frontier, job.workers = False, 1
    others = [each for each in lifecycle.active_attempts(tx, job) if each is not attempt]
    lifecycle.stop_attempts(tx, others, NO_LONGER_NEEDED)
    logs.append_scheduler_line(
        tx, job, "there is no Redis, so this job has one worker and a retry starts over"
    )


def _observe_start(tx: Transaction, job: Job, attempt: Attempt) -> None:
    counters.observe(tx, HistogramName.DEQUEUE, (tx.now - attempt.last_contact_at).total_seconds())
    if job.started_at is None:
        counters.observe(tx, HistogramName.QUEUE_WAIT, (tx.now - job.created_at).total_seconds())
        if job.planned_at and not (job.replay_of or job.is_rerun):
            counters.observe(
                tx, HistogramName.PLANNED_TO_STARTED, (tx.now - job.as_of).total_seconds()
            )


def _is_outdated(job: Job, attempt: Attempt) -> bool:
    return attempt.generation not in (0, job.generation)
