"""The rules for retrying and ending a job, without a database."""

import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy import lifecycle
from scheduler.policy.lifecycle import (
    ATTEMPT_TRANSITIONS,
    JOB_TRANSITIONS,
    MAX_CONSECUTIVE_CRASHES,
    TASK_TRANSITIONS,
    JobSnapshot,
    NextStep,
    transition,
)
from scheduler.policy.states import ACTIVE, BLAMELESS_REASONS, Reason, State
from scheduler.policy.task_counts import task_retry_delay
from scheduler.policy.verdict import Verdict

MANUAL = Path(__file__).parents[3] / "docs" / "reference" / "jobs.md"

PLAIN = JobSnapshot(workers=1, retries=2)
FRONTIER = JobSnapshot(workers=2, retries=1, on_frontier=True)
TASKS = JobSnapshot(workers=2, retries=1, open_tasks=5)


def after(job, reason, *, took_tasks=False, closed_early=False, final=False):
    verdict = Verdict(reason, f"It was {reason}.", final=final)
    return lifecycle.after_attempt(
        job, verdict, took_tasks=took_tasks, closed_early=closed_early, jitter=1
    )


def failures_until_the_end(job, reason, **facts):
    for count in range(1, 1000):
        if (job := after(job, reason, **facts).job).is_ending:
            return count
    return None


def test_the_manuals_diagrams_show_the_declared_transitions():
    diagrams = re.findall(r"```mermaid\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)

    drawn = [
        {(old, new): label for old, new, label in re.findall(r"(\w+) --> (\w+): (.*)", diagram)}
        for diagram in diagrams
    ]

    assert drawn == [JOB_TRANSITIONS, ATTEMPT_TRANSITIONS, TASK_TRANSITIONS]


def test_an_undeclared_transition_is_refused():
    with pytest.raises(RuntimeError, match="from cancelled to running"):
        transition(JOB_TRANSITIONS, State.CANCELLED, State.RUNNING)


def test_a_plain_job_takes_the_verdict_of_the_attempt_that_finishes():
    assert after(PLAIN, Reason.FINISHED).verdict == Verdict(Reason.FINISHED, "It was finished.")


@pytest.mark.parametrize(
    ("job", "reason", "facts", "failures"),
    [
        (PLAIN, Reason.CRASHED, {}, 3),
        (PLAIN, Reason.UNUSUAL, {"final": True}, 1),
        (PLAIN, Reason.NODE_STOPPED, {}, None),
        (replace(PLAIN, is_replay=True), Reason.NO_ITEMS, {}, 1),
        (replace(PLAIN, is_replay=True), Reason.LOST, {}, 3),
        (FRONTIER, Reason.START_ERROR, {}, 3),
        (FRONTIER, Reason.CRASHED, {}, 11),
        (replace(FRONTIER, retries=0), Reason.CRASHED, {}, 1),
        (TASKS, Reason.START_ERROR, {}, 3),
        (TASKS, Reason.CRASHED, {"took_tasks": True}, MAX_CONSECUTIVE_CRASHES + 1),
    ],
)
def test_how_many_failed_attempts_end_a_job(job, reason, facts, failures):
    assert failures_until_the_end(job, reason, **facts) == failures


def test_the_retry_delay_doubles_up_to_ten_minutes_and_jitter_only_shortens_it():
    delays = [lifecycle.retry_delay(failures, 1).total_seconds() for failures in (1, 2, 3, 100)]

    assert delays == [5, 10, 20, 600]
    assert lifecycle.retry_delay(1, 0) == timedelta(seconds=3.75)
    assert after(PLAIN, Reason.CRASHED).retry_in == timedelta(seconds=5)


def test_a_task_is_tried_three_times_unless_its_failure_is_final():
    delays = [task_retry_delay(tries, final=False) for tries in (1, 2, 3)]

    assert delays == [timedelta(seconds=2), timedelta(seconds=8), None]
    assert task_retry_delay(1, final=True) is None


def test_running_workers_outlast_an_empty_frontier_but_not_a_spider_that_closed_itself():
    assert after(FRONTIER, Reason.FINISHED).stop == (State.QUEUED,)
    assert after(FRONTIER, Reason.FINISHED, closed_early=True).stop == ACTIVE


def test_a_crash_after_the_frontier_was_found_empty_needs_another_worker():
    drained = after(FRONTIER, Reason.FINISHED).job

    assert lifecycle.next_step(drained) == NextStep.JUDGE_CRAWL
    assert lifecycle.next_step(after(drained, Reason.CRASHED).job) == NextStep.REQUEUE


def test_a_failed_crawl_starts_over_and_costs_every_worker_a_retry():
    verdict = Verdict(Reason.NO_ITEMS, "")

    again = lifecycle.after_crawl(replace(FRONTIER, drained=True), verdict, jitter=1).job

    assert (again.generation, again.failures, again.drained) == (1, 2, False)
    assert lifecycle.after_crawl(again, verdict, jitter=1).verdict == verdict


def test_a_task_job_is_judged_once_no_task_is_open_however_its_last_attempt_ended():
    decision = after(replace(TASKS, open_tasks=0), Reason.START_ERROR)

    assert (lifecycle.next_step(decision.job), decision.job.failures) == (NextStep.JUDGE_TASKS, 0)


class Simulation:
    """Applies decisions as the store does, with a count in place of the running attempts."""

    def __init__(self, job):
        self.job, self.state, self.running = job, State.QUEUED, 0

    def move(self, state):
        self.state = transition(JOB_TRANSITIONS, self.state, state)

    def start_attempts(self):
        if not self.job.drained:
            self.running = self.job.workers
            if self.state == State.QUEUED:
                self.move(State.RUNNING)

    def apply(self, decision, crawl_verdict):
        self.job = decision.job
        if decision.verdict:
            self.move(decision.verdict.state)
        elif not self.running:
            match lifecycle.next_step(self.job):
                case NextStep.END:
                    self.move(Verdict(self.job.reason, "").state)
                case NextStep.JUDGE_TASKS:
                    self.move(crawl_verdict.state)
                case NextStep.JUDGE_CRAWL:
                    self.apply(lifecycle.after_crawl(self.job, crawl_verdict, jitter=1), None)
                case NextStep.REQUEUE:
                    self.move(State.QUEUED)


JOBS = st.builds(
    replace,
    st.sampled_from([PLAIN, FRONTIER, TASKS]),
    retries=st.integers(0, 3),
    is_replay=st.booleans(),
)
ATTEMPT_REASONS = sorted(set(Reason) - {Reason.ACCEPTED, Reason.CANCELLED})
EVENTS = st.tuples(
    st.sampled_from([Reason.FINISHED, Reason.CRASHED, Reason.CANCELLED])
    | st.sampled_from(ATTEMPT_REASONS),
    st.fixed_dictionaries({"took_tasks": st.booleans(), "closed_early": st.booleans()}),
    st.sampled_from([Verdict(Reason.FINISHED, ""), Verdict(Reason.NO_ITEMS, "")]),
)


@given(JOBS, st.lists(EVENTS, min_size=5, max_size=40))
def test_any_sequence_of_events_follows_the_transitions_and_the_retry_limit(job, events):
    run, cancelled = Simulation(job), False
    for reason, facts, crawl_verdict in events:
        before = run.job
        if reason == Reason.CANCELLED:
            decision, cancelled = lifecycle.give_up(run.job, Verdict(reason, "")), True
        else:
            run.start_attempts()
            assert run.running, "an active job has an attempt, or may start one"
            run.running -= 1
            decision = after(run.job, reason, **facts)
        if reason in BLAMELESS_REASONS:
            assert (decision.job.failures, decision.job.crashes) == (
                before.failures,
                before.crashes,
            )
        run.apply(decision, crawl_verdict)

        assert run.job.is_ending >= before.is_ending
        assert run.job.is_ending or run.job.failures <= job.retries * job.workers
        assert (run.state == State.RUNNING) == bool(run.running)
        if not run.state.active:
            assert (run.state == State.CANCELLED) == cancelled
            break


def test_a_crawl_whose_frontier_is_always_lost_does_not_start_over_for_ever():
    def ends_in(generation):
        return after(replace(FRONTIER, generation=generation), Reason.RESTARTED).job

    last = ends_in(lifecycle.MAX_GENERATIONS)

    assert not ends_in(lifecycle.MAX_GENERATIONS - 1).is_ending
    assert (last.is_ending, Verdict(last.reason, "").state) == (True, State.FAILED)
    assert "maxmemory" in last.message
