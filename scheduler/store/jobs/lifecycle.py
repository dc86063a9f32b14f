"""Applies ``scheduler.policy.lifecycle`` to locked jobs: loads the facts, stores the decision."""

import random
from collections.abc import Sequence

from sqlalchemy import select

from crawlplatform.errors import ConflictError
from crawlplatform.protocol import Outcome, Report
from scheduler.policy import lifecycle as policy
from scheduler.policy.lifecycle import (
    ATTEMPT_TRANSITIONS,
    JOB_TRANSITIONS,
    NO_LONGER_NEEDED,
    Decision,
    JobSnapshot,
    NextStep,
    transition,
)
from scheduler.policy.states import ACTIVE, Reason, State
from scheduler.policy.verdict import Verdict, judge, judge_tasks
from scheduler.store.cluster import counters
from scheduler.store.cluster.counters import CounterName
from scheduler.store.database import Transaction
from scheduler.store.jobs import jobs, task_retries
from scheduler.store.repairs import repair_starts, repairs
from scheduler.store.results import data_checks, logs, unit_outcomes
from scheduler.store.tables import Attempt, Job
from scheduler.store.tasks import task_claims, tasks

# The fields of a JobSnapshot that a decision may change. Job has columns of the same names.
DECIDED_FIELDS = ("drained", "is_ending", "failures", "crashes", "generation", "reason", "message")


def active_attempts(tx: Transaction, job: Job) -> Sequence[Attempt]:
    """A locked job's active attempts, oldest first."""
    query = select(Attempt).where(Attempt.job_number == job.number, Attempt.state.in_(ACTIVE))
    locked = query.order_by(Attempt.number).with_for_update()
    return tx.scalars(locked.execution_options(populate_existing=True)).all()


def request_stop(tx: Transaction, attempt: Attempt, why: Verdict) -> None:
    """Ask an attempt to stop. Its node is told in the reply to the node's next heartbeat."""
    attempt.reason, attempt.message = why.reason, why.message
    attempt.stop_requested_at = attempt.stop_requested_at or tx.now


def stop_attempts(tx: Transaction, attempts: Sequence[Attempt], why: Verdict) -> None:
    for attempt in attempts:
        if attempt.state == State.QUEUED:
            tx.delete(attempt)
        else:
            request_stop(tx, attempt, why)


def cancel(tx: Transaction, job: Job, why: Verdict) -> None:
    _apply(tx, job, policy.give_up(_snapshot(job), why, stop_reason=why))


def abort(tx: Transaction, job_id: str, why: Verdict) -> None:
    """End a job and its attempts now, because the scheduler cannot run it or judge it."""
    job = jobs.get(tx, job_id, lock=True)
    for attempt in active_attempts(tx, job):
        if attempt.state == State.RUNNING:
            _store_verdict(tx, job, attempt, why)
        else:
            tx.delete(attempt)
    if job.state.active:
        _end(tx, job, why)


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


def end_attempt(tx: Transaction, job: Job, attempt: Attempt, verdict: Verdict) -> None:
    """Store a running attempt's verdict, and then continue, retry or end its job."""
    _store_verdict(tx, job, attempt, verdict)
    if policy.blames_tasks(_snapshot(job), verdict, took_tasks=attempt.took_tasks):
        task_claims.release_after_crash(tx, job, attempt, verdict.message)
    elif job.task_counts:
        task_claims.release(tx, job, attempt)
    decision = policy.after_attempt(
        _snapshot(job),
        verdict,
        took_tasks=attempt.took_tasks,
        closed_early=any(report.close_reason != "finished" for report in _final_reports(tx, job)),
        jitter=random.random(),
    )
    _apply(tx, job, decision)


def _end(tx: Transaction, job: Job, verdict: Verdict) -> None:
    first = tx.lock(Job, Job.id == job.tasks_of) if job.tasks_of else None
    verdict = repairs.before_end(tx, job, verdict)
    jobs.end(tx, job, verdict)
    repair_starts.after_failure(tx, job)
    if first:
        task_retries.merge(tx, job, first, _process_report(tx, first))


def _store_verdict(tx: Transaction, job: Job, attempt: Attempt, verdict: Verdict) -> None:
    attempt.state = transition(ATTEMPT_TRANSITIONS, attempt.state, verdict.state)
    attempt.reason, attempt.message, attempt.finished_at = verdict.reason, verdict.message, tx.now
    line = f"attempt {attempt.number} {verdict.state}: {verdict.message}"
    logs.append_scheduler_line(tx, job, line)
    counters.increment(tx, CounterName.ATTEMPTS, f"{verdict.state} {verdict.reason}")


def _snapshot(job: Job) -> JobSnapshot:
    return JobSnapshot(
        workers=job.workers,
        retries=job.spec.retries,
        on_frontier=job.on_frontier,
        open_tasks=job.task_counts.open if job.task_counts else None,
        is_replay=job.replay_of is not None,
        **{name: getattr(job, name) for name in DECIDED_FIELDS},
    )


def _apply(tx: Transaction, job: Job, decision: Decision) -> None:
    for name in DECIDED_FIELDS:
        setattr(job, name, getattr(decision.job, name))
    if decision.retry_in:
        job.not_before = tx.now + decision.retry_in
    if decision.verdict:
        _end(tx, job, decision.verdict)
        return
    active = active_attempts(tx, job)
    stop_attempts(
        tx, [each for each in active if each.state in decision.stop], decision.stop_reason
    )
    if not any(attempt.state == State.RUNNING for attempt in active):
        _take_next_step(tx, job)


def _take_next_step(tx: Transaction, job: Job) -> None:
    match policy.next_step(_snapshot(job)):
        case NextStep.END:
            assert job.reason is not None
            _end(tx, job, Verdict(job.reason, job.message))
        case NextStep.JUDGE_TASKS:
            stop_attempts(tx, active_attempts(tx, job), NO_LONGER_NEEDED)
            _end(tx, job, _judge_tasks(tx, job))
        case NextStep.JUDGE_CRAWL:
            verdict = judge(job.spec.checks, _crawl_report(tx, job), None, None)
            verdict = data_checks.check(tx, job, verdict)
            _apply(tx, job, policy.after_crawl(_snapshot(job), verdict, jitter=random.random()))
        case NextStep.REQUEUE:
            job.state = transition(JOB_TRANSITIONS, job.state, State.QUEUED)


def _judge_tasks(tx: Transaction, job: Job) -> Verdict:
    task_counts = job.task_counts
    assert task_counts is not None
    if job.on_demand:  # a caller's bad URL is no fault of the job's
        return Verdict(
            Reason.FINISHED, f"It served {task_counts.ended:,} URLs.", not task_counts.open
        )
    report = _process_report(tx, job).model_copy(update={"usable_responses": task_counts.succeeded})
    cause = tasks.example_error(tx, job, State.FAILED)
    shortfall = tasks.example_error(tx, job, State.SUCCEEDED) if task_counts.partial else ""
    return data_checks.check(
        tx, job, judge_tasks(job.spec.checks, task_counts, report, cause, shortfall)
    )


def _process_report(tx: Transaction, job: Job) -> Report:
    """Combine the facts that only the attempts' own reports have."""
    reports = _final_reports(tx, job) or [Report(close_reason="finished")]
    early = (each.close_reason for each in reports if each.close_reason != "finished")
    return Report(
        close_reason=next(early, "finished"),
        output_error=max(each.output_error for each in reports),
        load_error=max(each.load_error for each in reports),
        disabled_component=max(each.disabled_component for each in reports),
        budget=max(each.budget for each in reports),
        items=job.items,
    )


def _crawl_report(tx: Transaction, job: Job) -> Report:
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
    return _process_report(tx, job).model_copy(update=from_units)


def _final_reports(tx: Transaction, job: Job) -> list[Report]:
    query = select(Attempt.report).where(
        Attempt.job_number == job.number,
        Attempt.generation == job.generation,
        Attempt.reason == Reason.FINISHED,
    )
    return [report for report in tx.scalars(query) if report]
