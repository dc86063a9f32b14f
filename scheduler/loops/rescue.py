"""Deals with attempts that are unclaimed, silent, stalled or out of time, and with hung tasks."""

from collections.abc import Callable, Sequence
from functools import partial

from scheduler.config import Config
from scheduler.loops.bad_rows import RowGuard
from scheduler.loops.leadership import Leadership
from scheduler.loops.loop import UNTIL_WOKEN, Sleep
from scheduler.policy import liveness
from scheduler.policy.states import Reason, State
from scheduler.policy.units import show_duration
from scheduler.policy.verdict import Verdict
from scheduler.store.cluster import lease, nodes
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts, jobs, lifecycle
from scheduler.store.tables import Attempt, Job
from scheduler.store.tasks import task_claims

# Many attempts take long to read, so they are read less often.
ATTEMPTS_PER_SECOND, MAX_PAUSE_SECONDS = 50, 4


class RescueLoop:
    def __init__(self, leader: Leadership, config: Config) -> None:
        self._leader, self._guard = leader, RowGuard(leader)
        self._lost_after, self._task_timeout = config.lost_after, config.task_timeout
        self._jobs: dict[int, Job] = {}
        """A cache, since the fields that are needed never change and a spec is slow to parse."""

    def run_once(self) -> Sleep:
        with self._leader.db.read() as tx:
            if (clock := self._clock(tx)) is None:
                return None
            if not (active := attempts.list_active(tx)):
                self._jobs = {}
                return UNTIL_WOKEN
            suspects = self._suspects(tx, active, clock)
            # Time counts only since the last scheduler outage.
            up_long_enough = clock.now - clock.since > self._task_timeout
            hung = (
                task_claims.attempts_with_overdue(tx, self._task_timeout) if up_long_enough else []
            )
        self._guard.write_each(suspects, self._rescue, on_failure=_abort)
        self._guard.write_each(hung, self._take_back, on_failure=_abort)
        return min(len(active) / ATTEMPTS_PER_SECOND, MAX_PAUSE_SECONDS)

    def _suspects(
        self, tx: Transaction, active: Sequence[Attempt], clock: liveness.LivenessClock
    ) -> list[str]:
        """Return the ids of the attempts that seem to need a remedy."""
        numbers = {each.job_number for each in active}
        self._jobs = {number: self._jobs[number] for number in numbers & self._jobs.keys()}
        self._jobs |= jobs.by_number(tx, numbers - self._jobs.keys())
        suspects = []
        for attempt in active:
            with self._guard.isolating(attempt.id):
                if (job := self._jobs.get(attempt.job_number)) and _remedy(job, attempt, clock):
                    suspects.append(attempt.id)
        return suspects

    def _take_back(self, tx: Transaction, attempt_id: str) -> None:
        """Take back an attempt's hung tasks, and stop it, since nothing else can end them."""
        found = attempts.lock(tx, attempt_id)
        why = f"A task made no progress for {show_duration(self._task_timeout)}."
        if found and task_claims.release_overdue(tx, *found, self._task_timeout, why):
            lifecycle.request_stop(tx, found[1], Verdict(Reason.STALLED, why))

    def _rescue(self, tx: Transaction, attempt_id: str) -> None:
        nodes.lock_node_of(tx, attempt_id)
        # Judged again under its lock, since a heartbeat may have come in meanwhile.
        found, clock = attempts.lock(tx, attempt_id), self._clock(tx)
        if found and clock and (remedy := _remedy(*found, clock)):
            remedy(tx)

    def _clock(self, tx: Transaction) -> liveness.LivenessClock | None:
        current = lease.current(tx)
        if current is None or not lease.is_uninterrupted(tx, current):
            return None
        return liveness.LivenessClock(tx.now, current.uninterrupted_since, self._lost_after)


def _remedy(
    job: Job, attempt: Attempt, clock: liveness.LivenessClock
) -> Callable[[Transaction], None] | None:
    if attempt.state == State.QUEUED:
        unclaimed = clock.elapsed(attempt.last_contact_at) > liveness.CLAIM_TIMEOUT
        return partial(_expire, attempt=attempt) if unclaimed else None
    if attempt.state != State.RUNNING or attempt.started_at is None:
        return None
    activity = liveness.AttemptActivity(
        node=attempt.node,
        started_at=attempt.started_at,
        last_contact_at=attempt.last_contact_at,
        progressed_at=attempt.progressed_at,
        loading=attempt.progress == 0,
        reported=attempt.report is not None,
        stop_requested_at=attempt.stop_requested_at,
    )
    if verdict := liveness.reason_to_give_up(activity, clock):
        return partial(attempts.end, job=job, attempt=attempt, otherwise=verdict)
    if not job.on_demand and (verdict := liveness.reason_to_stop(job.spec, activity, clock)):
        return partial(lifecycle.request_stop, attempt=attempt, why=verdict)
    return None


def _expire(tx: Transaction, attempt: Attempt) -> None:
    attempts.withdraw(tx, attempt.id, attempt.node_id)
    nodes.suspend(tx, attempt.node_id, "was sent a job and did not start it")


def _abort(tx: Transaction, attempt_id: str, cause: str) -> None:
    """Without a verdict, the attempt would hold its slot and its job would stay active."""
    why = Verdict(Reason.LOST, f"An overdue attempt could not be judged ({cause}).")
    lifecycle.abort(tx, attempts.job_id_of(attempt_id), why)
