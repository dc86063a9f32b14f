"""The state machines of jobs, attempts and tasks, and the decision to retry or end a job.

There are three kinds of job:

- A plain job runs one attempt at a time, and takes its verdict from the last one.
- A frontier job keeps ``workers`` attempts running until one finds the frontier empty. It is then
  judged by the outcomes of all its requests.
- A task job runs as many attempts as its open tasks need, until no task is open.

``scheduler.store.jobs.lifecycle`` loads a job, calls these functions and stores their answers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto

from crawlplatform.backoff import exponential
from crawlplatform.protocol import MAX_CRASHES
from scheduler.policy.states import ACTIVE, BLAMELESS_REASONS, CRASH_REASONS, Reason, State
from scheduler.policy.verdict import Verdict

FIRST_RETRY_SECONDS = 5
MAX_RETRY_SECONDS = 600
# More crashes than this, with no task finished in between, mean that every task kills the spider.
MAX_CONSECUTIVE_CRASHES = 60
# A Redis that is too small evicts a frontier every time, and each start crawls the site again.
MAX_GENERATIONS = 20

KEEPS_RESTARTING = Verdict(
    Reason.CRASHED,
    f"Redis lost the job's frontier, and the crawl has already started {MAX_GENERATIONS} times. "
    "Set Redis's maxmemory-policy to noeviction, and raise its maxmemory.",
)
NO_LONGER_NEEDED = Verdict(Reason.DISMISSED, "The job no longer needs this worker.")

Transitions = Mapping[tuple[State, State], str]

JOB_TRANSITIONS: Transitions = {
    (State.QUEUED, State.RUNNING): "a node claims an attempt",
    (State.QUEUED, State.FAILED): "it cannot start",
    (State.QUEUED, State.CANCELLED): "someone cancels it",
    (State.RUNNING, State.QUEUED): "it waits for a retry or a new worker",
    (State.RUNNING, State.SUCCEEDED): "it finishes and passes its checks",
    (State.RUNNING, State.FAILED): "it fails and is not retried",
    (State.RUNNING, State.CANCELLED): "someone cancels it",
    (State.FAILED, State.SUCCEEDED): "someone accepts an unusual result",
}
# An attempt that no node claims is deleted, so a queued attempt can only start.
ATTEMPT_TRANSITIONS: Transitions = {
    (State.QUEUED, State.RUNNING): "its node claims it",
    (State.RUNNING, State.SUCCEEDED): "it finishes",
    (State.RUNNING, State.FAILED): "it fails or is lost",
    (State.RUNNING, State.CANCELLED): "it is stopped through no fault of its own",
}
TASK_TRANSITIONS: Transitions = {
    (State.QUEUED, State.RUNNING): "an attempt claims it",
    (State.QUEUED, State.CANCELLED): "it is cancelled, or its job ends",
    (State.RUNNING, State.QUEUED): "a try fails, or its attempt ends",
    (State.RUNNING, State.SUCCEEDED): "a try succeeds",
    (State.RUNNING, State.FAILED): "its last try fails",
    (State.RUNNING, State.CANCELLED): "it is cancelled, or its job ends",
    (State.FAILED, State.QUEUED): "someone retries it",
}


def transition(allowed: Transitions, current: State, wanted: State) -> State:
    if (current, wanted) not in allowed:
        raise RuntimeError(f"there is no transition from {current} to {wanted}")
    return wanted


@dataclass(frozen=True, kw_only=True)
class JobSnapshot:
    """What the rules need to know about an active job. ``tables.Job`` describes the fields."""

    workers: int
    retries: int
    on_frontier: bool = False
    open_tasks: int | None = None
    """None unless it is a task job."""
    is_replay: bool = False
    drained: bool = False
    is_ending: bool = False
    failures: int = 0
    crashes: int = 0
    generation: int = 0
    reason: Reason | None = None
    message: str = ""

    @property
    def is_resumable(self) -> bool:
        return self.on_frontier or self.open_tasks is not None


@dataclass(frozen=True)
class Decision:
    """A job as it should be after an event, and what else the store must do."""

    job: JobSnapshot
    stop: tuple[State, ...] = ()
    """Stop the job's attempts that are in these states, giving them ``stop_reason``."""
    stop_reason: Verdict = NO_LONGER_NEEDED
    retry_in: timedelta | None = None
    verdict: Verdict | None = None
    """End the job now, with this verdict."""


class NextStep(Enum):
    """What happens to a job once none of its attempts is running."""

    END = auto()
    JUDGE_TASKS = auto()
    JUDGE_CRAWL = auto()
    REQUEUE = auto()


def next_step(job: JobSnapshot) -> NextStep:
    if job.is_ending:
        return NextStep.END
    if job.open_tasks is not None and (job.drained or not job.open_tasks):
        return NextStep.JUDGE_TASKS
    return NextStep.JUDGE_CRAWL if job.drained else NextStep.REQUEUE


def give_up(job: JobSnapshot, why: Verdict, *, stop_reason: Verdict = NO_LONGER_NEEDED) -> Decision:
    """Stop every attempt. The job ends with ``why`` once they have all stopped."""
    ending = replace(job, is_ending=True, drained=True, reason=why.reason, message=why.message)
    return Decision(ending, stop=ACTIVE, stop_reason=stop_reason)


def blames_tasks(job: JobSnapshot, verdict: Verdict, *, took_tasks: bool) -> bool:
    """Whether an attempt's crash counts against the tasks it held, and not the job's retries."""
    return verdict.reason in CRASH_REASONS and took_tasks and not job.is_ending


def after_attempt(
    job: JobSnapshot, verdict: Verdict, *, took_tasks: bool, closed_early: bool, jitter: float
) -> Decision:
    """Decide what the end of an attempt means for its job.

    ``job.open_tasks`` includes the tasks that the attempt gave back. ``closed_early`` says that a
    spider of the job closed itself with work left, as CloseSpider does.
    """
    if job.is_ending:
        return Decision(job)
    if job.open_tasks is not None:
        return _after_task_attempt(job, verdict, took_tasks, closed_early, jitter)
    if verdict.reason == Reason.RESTARTED and job.generation >= MAX_GENERATIONS:
        return give_up(job, KEEPS_RESTARTING)
    if verdict.reason != Reason.FINISHED:
        # It may have queued requests after the other workers found none, so one more must look.
        return _after_failure(replace(job, drained=job.drained and closed_early), verdict, jitter)
    if not job.on_frontier:
        return Decision(job, verdict=verdict)
    return Decision(replace(job, drained=True), stop=ACTIVE if closed_early else (State.QUEUED,))


def after_crawl(job: JobSnapshot, verdict: Verdict, *, jitter: float) -> Decision:
    """Decide whether the verdict on a frontier job's whole crawl is final."""
    out_of_retries = job.failures >= job.retries * job.workers
    if verdict.state == State.SUCCEEDED or out_of_retries or _is_hopeless(job, verdict):
        return Decision(job, verdict=verdict)
    # The new generation has no frontier in Redis, so the next worker starts the crawl over. That
    # costs every worker a retry; _after_failure counts the last one.
    restarted = replace(
        job, drained=False, generation=job.generation + 1, failures=job.failures + job.workers - 1
    )
    return _after_failure(restarted, verdict, jitter)


def retry_delay(failures: int, jitter: float) -> timedelta:
    """``jitter``, from 0 to 1, spreads out the retries of jobs that failed together."""
    seconds = exponential(failures, first=FIRST_RETRY_SECONDS, maximum=MAX_RETRY_SECONDS)
    return timedelta(seconds=seconds * (0.75 + jitter / 4))


def _after_task_attempt(
    job: JobSnapshot, verdict: Verdict, took_tasks: bool, closed_early: bool, jitter: float
) -> Decision:
    if blamed := blames_tasks(job, verdict, took_tasks=took_tasks):
        job = replace(job, crashes=job.crashes + 1)
    if not job.open_tasks:
        return Decision(job)
    if job.crashes > MAX_CONSECUTIVE_CRASHES:
        return give_up(job, verdict)
    if verdict.reason == Reason.FINISHED:
        return Decision(replace(job, drained=True), stop=ACTIVE) if closed_early else Decision(job)
    return Decision(job) if blamed else _after_failure(job, verdict, jitter)


def _after_failure(job: JobSnapshot, verdict: Verdict, jitter: float) -> Decision:
    """Retry or give up. Each of the job's workers has ``retries`` retries."""
    job = replace(job, reason=verdict.reason, message=verdict.message)
    if verdict.reason in BLAMELESS_REASONS or job.drained:
        return Decision(job)
    if job.is_resumable and job.retries and verdict.reason in CRASH_REASONS:
        # Any progress resets this count. The extra rounds let the frontier isolate a request that
        # kills its worker.
        job = replace(job, crashes=job.crashes + 1)
        rounds, allowed = math.ceil(job.crashes / job.workers), job.retries + MAX_CRASHES
    else:
        job = replace(job, failures=job.failures + 1)
        rounds, allowed = math.ceil(job.failures / job.workers), job.retries
    if rounds > allowed or _is_hopeless(job, verdict):
        return give_up(job, verdict)
    return Decision(job, retry_in=retry_delay(rounds, jitter))


def _is_hopeless(job: JobSnapshot, verdict: Verdict) -> bool:
    """Whether a retry cannot help. A replay reads the same pages, so only its crash is retried."""
    return verdict.final or (job.is_replay and verdict.reason not in CRASH_REASONS)
