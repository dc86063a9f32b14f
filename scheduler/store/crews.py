"""What the end of an attempt means for its job.

A plain job has one attempt at a time, and shares its fate. A frontier job keeps ``workers`` of them
alive until one finds the frontier drained, and is then judged by the outcomes of all its units.
"""

import math
import random
from collections.abc import Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MOST_DEATHS, Outcome, Report
from scheduler.policy.states import ACTIVE, DEATHS, EXCUSED, Reason, State, move
from scheduler.policy.verdict import Verdict, backoff, judge
from scheduler.store import jobs, units
from scheduler.store.database import Transaction
from scheduler.store.tables import Attempt, Job

NO_LONGER_NEEDED = Verdict(Reason.DISMISSED, "The job no longer needs this worker.")


def crew(tx: Transaction, job: Job) -> Sequence[Attempt]:
    """A locked job's active attempts, oldest first."""
    query = select(Attempt).where(Attempt.job_number == job.number, Attempt.state.in_(ACTIVE))
    locked = query.order_by(Attempt.number).with_for_update()
    return tx.scalars(locked.execution_options(populate_existing=True)).all()


def ask_to_stop(tx: Transaction, attempt: Attempt, why: Verdict) -> None:
    """Its node learns of this with its next heartbeat."""
    attempt.reason, attempt.message = why.reason, why.message
    attempt.stop_asked_at = attempt.stop_asked_at or tx.now


def dismiss(tx: Transaction, attempts: Sequence[Attempt], why: Verdict) -> None:
    for attempt in attempts:
        if attempt.state == State.QUEUED:
            tx.delete(attempt)
        else:
            ask_to_stop(tx, attempt, why)


def cancel(tx: Transaction, job: Job, why: Verdict) -> None:
    _doom(tx, job, why, tell=why)
    _move_on(tx, job)


def resize(tx: Transaction, job: Job, workers: int) -> None:
    if workers != job.workers and not job.on_frontier:
        raise ConflictError(
            f"workers: job {job.id} has no frontier to share; submit it with resume or workers"
        )
    job.workers = workers
    staying = [attempt for attempt in crew(tx, job) if not attempt.stop_asked_at]
    dismiss(tx, staying[workers:], NO_LONGER_NEEDED)


def attempt_ended(tx: Transaction, job: Job, verdict: Verdict) -> None:
    if job.doomed:
        pass
    elif verdict.reason != Reason.FINISHED:
        # It may have added requests after the others found none, so one more has to look.
        job.drained = job.drained and _closed_early(tx, job)
        _charge(tx, job, verdict)
    elif not job.on_frontier:
        jobs.end(tx, job, verdict)
        return
    else:
        job.drained = True
        spare = [each for each in crew(tx, job) if each.state == State.QUEUED]
        dismiss(tx, crew(tx, job) if _closed_early(tx, job) else spare, NO_LONGER_NEEDED)
    _move_on(tx, job)


def _charge(tx: Transaction, job: Job, verdict: Verdict) -> None:
    """Count a failure against the job's retries, of which each worker has a share."""
    job.reason, job.message = verdict.reason, verdict.message
    if verdict.reason in EXCUSED or job.drained:
        return
    if job.on_frontier and job.spec.retries and verdict.reason in DEATHS:
        # Deaths count only while nothing gets done, and there is room to single out a request
        # that kills its worker.
        job.deaths += 1
        rounds, allowed = math.ceil(job.deaths / job.workers), job.spec.retries + MOST_DEATHS
    else:
        job.failures += 1
        rounds, allowed = math.ceil(job.failures / job.workers), job.spec.retries
    if rounds > allowed:
        _doom(tx, job, verdict, tell=NO_LONGER_NEEDED)
    else:
        job.not_before = tx.now + backoff(rounds, random.random())


def _doom(tx: Transaction, job: Job, verdict: Verdict, *, tell: Verdict) -> None:
    job.doomed = job.drained = True
    job.reason, job.message = verdict.reason, verdict.message
    dismiss(tx, crew(tx, job), tell)


def _move_on(tx: Transaction, job: Job) -> None:
    """Once no attempt is running, the job either ends or waits for the next."""
    if any(attempt.state == State.RUNNING for attempt in crew(tx, job)):
        return
    if job.doomed:
        assert job.reason is not None
        jobs.end(tx, job, Verdict(job.reason, job.message))
    elif job.drained:
        _conclude(tx, job)
    else:
        job.state = move(job.state, State.QUEUED)


def _conclude(tx: Transaction, job: Job) -> None:
    verdict = judge(job.spec.checks, _joint_report(tx, job), None, None)
    if verdict.state == State.SUCCEEDED or job.failures >= job.spec.retries * job.workers:
        jobs.end(tx, job, verdict)
        return
    # A generation without keys, so the next worker starts the crawl over.
    job.drained, job.generation = False, job.generation + 1
    job.failures += job.workers - 1
    _charge(tx, job, verdict)
    _move_on(tx, job)


def _joint_report(tx: Transaction, job: Job) -> Report:
    reports, counts = _final_reports(tx, job), units.summary(tx, job)
    called = (Outcome.USABLE, Outcome.CALLBACK_ERROR, Outcome.ITEM_ERROR)
    callbacks = sum(counts[outcome].count for outcome in called)
    early = (each.close_reason for each in reports if each.close_reason != "finished")
    return Report(
        close_reason=next(early, "finished"),
        output_error=max(each.output_error for each in reports),
        budget=max(each.budget for each in reports),
        items=job.items,
        usable_responses=callbacks,
        callbacks=callbacks,
        lost_requests=counts[Outcome.LOST],
        dead_ends=counts[Outcome.DEAD_END],
        callback_errors=counts[Outcome.CALLBACK_ERROR],
        item_errors=counts[Outcome.ITEM_ERROR],
    )


def _closed_early(tx: Transaction, job: Job) -> bool:
    return any(report.close_reason != "finished" for report in _final_reports(tx, job))


def _final_reports(tx: Transaction, job: Job) -> list[Report]:
    query = select(Attempt.report).where(
        Attempt.job_number == job.number,
        Attempt.generation == job.generation,
        Attempt.reason == Reason.FINISHED,
    )
    return [report for report in tx.scalars(query) if report]
