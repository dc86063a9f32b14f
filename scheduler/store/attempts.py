"""An attempt's life, from its claim to its verdict.

    queued ──claim──▶ running ──exit, or rescue──▶ succeeded | failed | cancelled
       └──nobody claims it──▶ deleted

The attempt's report is kept until its node has sent the last of the log and the exit, so a job
that shows as finished has all of its items and its whole log.
"""

import random
from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Claim, Exit, Heartbeat, Report
from scheduler.policy.states import ACTIVE, Reason, State, move
from scheduler.policy.verdict import Verdict, backoff, judge
from scheduler.store import items, jobs, logs, tokens
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job, Node


def attempt_id(job: Job) -> str:
    """The first attempt has its job's id, so that scrapyd's pages show the id that users know."""
    return job.id if job.tries == 0 else f"{job.id}.{job.tries + 1}"


def job_id_of(attempt_id: str) -> str:
    return attempt_id.partition(".")[0]


def lock(tx: Transaction, attempt_id: str) -> tuple[Job, Attempt] | None:
    job = tx.lock(Job, Job.id == job_id_of(attempt_id))
    attempt = tx.lock(Attempt, Attempt.id == attempt_id)
    return (job, attempt) if job and attempt else None


def authenticated(tx: Transaction, attempt_id: str, token: str) -> tuple[Job, Attempt]:
    found = lock(tx, attempt_id)
    if found is None or found[1].token_digest != tokens.digest(token):
        raise ConflictError(f"attempt {attempt_id} is unknown, or this is not its token")
    return found


def fenced(tx: Transaction, attempt_id: str, token: str) -> tuple[Job, Attempt]:
    """The gate for an attempt's writes: only the one that is running may pass."""
    job, attempt = authenticated(tx, attempt_id, token)
    if attempt.state != State.RUNNING:
        raise ConflictError(f"attempt {attempt.id} has already ended ({attempt.reason})")
    if attempt.report is None:  # after that, a process that lingers must not keep its job open
        attempt.heard_at = tx.now
    return job, attempt


def claim(tx: Transaction, attempt_id: str, request: Claim) -> tuple[Job, Attempt]:
    node = tx.find(Node, Node.id == request.node_id, Node.key == request.node_key)
    found = lock(tx, attempt_id)
    if node is None or found is None or found[1].node_id != node.id:
        raise ConflictError(f"attempt {attempt_id} is not for this node, or has expired")
    job, attempt = found
    if attempt.state != State.QUEUED:
        return fenced(tx, attempt_id, request.token)  # passes only if this claim is a repeat
    attempt.state = move(attempt.state, State.RUNNING)
    attempt.token_digest = tokens.digest(request.token)
    attempt.started_at = attempt.heard_at = attempt.progressed_at = tx.now
    job.state, job.reason, job.message = move(job.state, State.RUNNING), None, ""
    job.tries, job.started_at = attempt.number, job.started_at or tx.now
    items.clear(tx, job)
    logs.note(tx, job, f"attempt {attempt.number} starts on {attempt.node}")
    return job, attempt


def beat(tx: Transaction, job: Job, attempt: Attempt, heartbeat: Heartbeat) -> None:
    attempt.waiting = heartbeat.waiting
    job.ignores_robots |= heartbeat.ignores_robots
    if heartbeat.progress != attempt.progress:
        attempt.progress, attempt.progressed_at = heartbeat.progress, tx.now


def finish(job: Job, attempt: Attempt, report: Report) -> None:
    if report.items != job.items and not report.boot_error:
        raise ConflictError(f"the attempt sent {report.items} items, but {job.items} are stored")
    attempt.report = report
    job.ignores_robots |= report.ignores_robots


def exited(tx: Transaction, job: Job, attempt: Attempt, ending: Exit) -> None:
    attempt.ending = ending
    if attempt.state == State.RUNNING:
        settle(tx, job, attempt)


def ask_to_stop(tx: Transaction, attempt: Attempt, why: Verdict) -> None:
    """Its node learns of this with its next heartbeat."""
    attempt.reason, attempt.message = why.reason, why.message
    attempt.stop_asked_at = attempt.stop_asked_at or tx.now


def settle(tx: Transaction, job: Job, attempt: Attempt, otherwise: Verdict | None = None) -> None:
    """End a running attempt. ``otherwise`` applies if nothing better is known about it."""
    stop = Verdict(attempt.reason, attempt.message) if attempt.reason else otherwise
    verdict = judge(job.spec.checks, attempt.report, attempt.ending, stop)
    attempt.state, attempt.finished_at = move(attempt.state, verdict.state), tx.now
    attempt.reason, attempt.message = verdict.reason, verdict.message
    logs.note(tx, job, f"attempt {attempt.number} {verdict.state}: {verdict.message}")
    if verdict.reason == Reason.NODE_STOPPED:  # the operator's doing, so it costs no retry
        _requeue(tx, job, verdict, timedelta(0))
    elif verdict.state == State.FAILED and job.failures < job.spec.retries:
        job.failures += 1
        _requeue(tx, job, verdict, backoff(job.failures, random.random()))
    else:
        jobs.end(tx, job, verdict)


def cancel(tx: Transaction, job_id: str, by: str) -> Job:
    job = jobs.get(tx, job_id, lock=True)
    if not job.state.active:
        raise ConflictError(f"job {job.id} has already ended: it is {job.state}")
    verdict = Verdict(Reason.CANCELLED, f"Cancelled with the token {by}.")
    attempt = tx.lock(Attempt, Attempt.job_number == job.number, Attempt.state.in_(ACTIVE))
    if attempt and attempt.state == State.RUNNING:
        ask_to_stop(tx, attempt, verdict)
        return job
    if attempt:
        tx.delete(attempt)
    jobs.end(tx, job, verdict)
    return job


def of_jobs(tx: Transaction, found: Iterable[Job]) -> Sequence[Attempt]:
    query = select(Attempt).where(Attempt.job_number.in_([job.number for job in found]))
    return tx.scalars(query.order_by(Attempt.number)).all()


def active(tx: Transaction, node_id: str | None = None) -> Sequence[tuple[Job, Attempt]]:
    query = select(Job, Attempt).join(Attempt, Attempt.job_number == Job.number)
    if node_id:
        query = query.where(Attempt.node_id == node_id)
    rows = tx.execute(query.where(Attempt.state.in_(ACTIVE)).order_by(Job.number))
    return [(job, attempt) for job, attempt in rows]


def _requeue(tx: Transaction, job: Job, verdict: Verdict, delay: timedelta) -> None:
    job.state, job.not_before = move(job.state, State.QUEUED), tx.now + delay
    job.reason, job.message = verdict.reason, verdict.message
