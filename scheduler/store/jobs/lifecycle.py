"""What the end of an attempt means for its job.

A plain job has one attempt at a time, and shares its fate. A frontier job keeps ``workers`` of them
alive until one finds the frontier drained, and is then judged by the outcomes of all its units. A
job with tasks has as many as its backlog is worth, until no task is open.
"""

import math
import random
from collections.abc import Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import MAX_CRASHES, Outcome, Report
from scheduler.policy.states import (
    ACTIVE,
    BLAMELESS_REASONS,
    CRASH_REASONS,
    Reason,
    State,
    transition,
)
from scheduler.policy.task_counts import MAX_CONSECUTIVE_CRASHES, TaskCounts
from scheduler.policy.verdict import Verdict, backoff, judge, judge_tasks
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs
from scheduler.store.results import data_checks, unit_outcomes
from scheduler.store.tables import Attempt, Job
from scheduler.store.tasks import task_claims, tasks

NO_LONGER_NEEDED = Verdict(Reason.DISMISSED, "The job no longer needs this worker.")


def active_attempts(tx: Transaction, job: Job) -> Sequence[Attempt]:
    """A locked job's active attempts, oldest first."""
    query = select(Attempt).where(Attempt.job_number == job.number, Attempt.state.in_(ACTIVE))
    locked = query.order_by(Attempt.number).with_for_update()
    return tx.scalars(locked.execution_options(populate_existing=True)).all()


def request_stop(tx: Transaction, attempt: Attempt, why: Verdict) -> None:
    """Its node learns of this with its next heartbeat."""
    attempt.reason, attempt.message = why.reason, why.message
    attempt.stop_requested_at = attempt.stop_requested_at or tx.now


def stop_attempts(tx: Transaction, attempts: Sequence[Attempt], why: Verdict) -> None:
    for attempt in attempts:
        if attempt.state == State.QUEUED:
            tx.delete(attempt)
        else:
            request_stop(tx, attempt, why)


def cancel(tx: Transaction, job: Job, why: Verdict) -> None:
    _fail(tx, job, why, tell=why)
    _move_on(tx, job)


def resize(tx: Transaction, job: Job, workers: int) -> None:
    if workers != job.workers and not job.is_resumable:
        raise ConflictError(
            f"workers: job {job.id} has no frontier to share; submit it with resume or workers"
        )
    job.workers = workers
    if job.task_counts:
        tasks.update_counts(job)
    staying = [attempt for attempt in active_attempts(tx, job) if not attempt.stop_requested_at]
    stop_attempts(tx, staying[workers:], NO_LONGER_NEEDED)


def attempt_ended(tx: Transaction, job: Job, attempt: Attempt, verdict: Verdict) -> None:
    if job.task_counts:
        _release_tasks(tx, job, attempt, verdict)
    elif job.is_ending:
        pass
    elif verdict.reason != Reason.FINISHED:
        # It may have added requests after the others found none, so one more has to look.
        job.drained = job.drained and _closed_early(tx, job)
        _count_failure(tx, job, verdict)
    elif not job.on_frontier:
        jobs.end(tx, job, verdict)
        return
    else:
        job.drained = True
        spare = [each for each in active_attempts(tx, job) if each.state == State.QUEUED]
        stop_attempts(
            tx, active_attempts(tx, job) if _closed_early(tx, job) else spare, NO_LONGER_NEEDED
        )
    _move_on(tx, job)


def _release_tasks(tx: Transaction, job: Job, attempt: Attempt, verdict: Verdict) -> None:
    """A death is laid to the tasks that the attempt held, and not to the job's retries."""
    died = verdict.reason in CRASH_REASONS and attempt.took_tasks and not job.is_ending
    if died:
        task_claims.release_after_crash(tx, job, attempt, verdict.message)
        job.crashes += 1
    else:
        task_claims.release(tx, job, attempt)
    if job.is_ending or not (job.task_counts and job.task_counts.open):
        return
    if job.crashes > MAX_CONSECUTIVE_CRASHES:
        _fail(tx, job, verdict, tell=NO_LONGER_NEEDED)
    elif verdict.reason == Reason.FINISHED and _closed_early(tx, job):
        job.drained = True
        stop_attempts(tx, active_attempts(tx, job), NO_LONGER_NEEDED)
    elif verdict.reason != Reason.FINISHED and not died:
        _count_failure(tx, job, verdict)


def _count_failure(tx: Transaction, job: Job, verdict: Verdict) -> None:
    """Count a failure against the job's retries, of which each worker has a share."""
    job.reason, job.message = verdict.reason, verdict.message
    if verdict.reason in BLAMELESS_REASONS or job.drained:
        return
    if job.is_resumable and job.spec.retries and verdict.reason in CRASH_REASONS:
        # Deaths count only while nothing gets done, and there is room to single out a request
        # that kills its worker.
        job.crashes += 1
        rounds, allowed = math.ceil(job.crashes / job.workers), job.spec.retries + MAX_CRASHES
    else:
        job.failures += 1
        rounds, allowed = math.ceil(job.failures / job.workers), job.spec.retries
    if rounds > allowed or _is_hopeless(job, verdict):
        _fail(tx, job, verdict, tell=NO_LONGER_NEEDED)
    else:
        job.not_before = tx.now + backoff(rounds, random.random())


def _is_hopeless(job: Job, verdict: Verdict) -> bool:
    """An archive gives the same pages every time."""
    return verdict.final or (job.replay_of is not None and verdict.reason not in CRASH_REASONS)


def _fail(tx: Transaction, job: Job, verdict: Verdict, *, tell: Verdict) -> None:
    job.is_ending = job.drained = True
    job.reason, job.message = verdict.reason, verdict.message
    stop_attempts(tx, active_attempts(tx, job), tell)


def _move_on(tx: Transaction, job: Job) -> None:
    """Once no attempt is running, the job either ends or waits for the next."""
    if any(attempt.state == State.RUNNING for attempt in active_attempts(tx, job)):
        return
    if job.is_ending:
        assert job.reason is not None
        jobs.end(tx, job, Verdict(job.reason, job.message))
    elif job.task_counts and (job.drained or not job.task_counts.open):
        stop_attempts(tx, active_attempts(tx, job), NO_LONGER_NEEDED)
        jobs.end(tx, job, _judge_tasks(tx, job, job.task_counts))
    elif job.drained:
        _conclude(tx, job)
    else:
        job.state = transition(job.state, State.QUEUED)


def _conclude(tx: Transaction, job: Job) -> None:
    verdict = data_checks.check(tx, job, judge(job.spec.checks, _joint_report(tx, job), None, None))
    spent = job.failures >= job.spec.retries * job.workers
    if verdict.state == State.SUCCEEDED or spent or _is_hopeless(job, verdict):
        jobs.end(tx, job, verdict)
        return
    # A generation without keys, so the next worker starts the crawl over.
    job.drained, job.generation = False, job.generation + 1
    job.failures += job.workers - 1
    _count_failure(tx, job, verdict)
    _move_on(tx, job)


def _judge_tasks(tx: Transaction, job: Job, task_counts: TaskCounts) -> Verdict:
    if job.on_demand:  # a caller's bad URL is no fault of the job's
        return Verdict(
            Reason.FINISHED, f"It served {task_counts.ended:,} URLs.", not task_counts.open
        )
    report = _own_facts(tx, job).model_copy(update={"usable_responses": task_counts.succeeded})
    cause = tasks.example_error(tx, job, State.FAILED)
    lack = tasks.example_error(tx, job, State.SUCCEEDED) if task_counts.partial else ""
    return data_checks.check(
        tx, job, judge_tasks(job.spec.checks, task_counts, report, cause, lack)
    )


def _own_facts(tx: Transaction, job: Job) -> Report:
    """What only the processes know."""
    reports = _final_reports(tx, job) or [Report(close_reason="finished")]
    early = (each.close_reason for each in reports if each.close_reason != "finished")
    return Report(
        close_reason=next(early, "finished"),
        output_error=max(each.output_error for each in reports),
        budget=max(each.budget for each in reports),
        items=job.items,
    )


def _joint_report(tx: Transaction, job: Job) -> Report:
    counts = unit_outcomes.summary(tx, job)
    called = (Outcome.USABLE, Outcome.CALLBACK_ERROR, Outcome.ITEM_ERROR)
    callbacks = sum(counts[outcome].count for outcome in called)
    from_units = {
        "usable_responses": callbacks,
        "callbacks": callbacks,
        "lost_requests": counts[Outcome.LOST],
        "dead_ends": counts[Outcome.DEAD_END],
        "callback_errors": counts[Outcome.CALLBACK_ERROR],
        "item_errors": counts[Outcome.ITEM_ERROR],
    }
    return _own_facts(tx, job).model_copy(update=from_units)


def _closed_early(tx: Transaction, job: Job) -> bool:
    return any(report.close_reason != "finished" for report in _final_reports(tx, job))


def _final_reports(tx: Transaction, job: Job) -> list[Report]:
    query = select(Attempt.report).where(
        Attempt.job_number == job.number,
        Attempt.generation == job.generation,
        Attempt.reason == Reason.FINISHED,
    )
    return [report for report in tx.scalars(query) if report]
