"""Assigns queued jobs to nodes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, bindparam, func, select

from scheduler.policy import documents
from scheduler.policy.placement import NodeCapacity, choose_node
from scheduler.policy.states import ACTIVE, Reason, State
from scheduler.policy.verdict import Verdict
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts, demand, lifecycle
from scheduler.store.tables import Attempt, Job

BATCH = 100


@dataclass(frozen=True)
class Assignment:
    attempt_id: str
    node_id: str
    project: str
    spider: str
    release_id: str


def next_ready_at(tx: Transaction) -> datetime | None:
    """Return when a job next needs an attempt, which is now if one already does."""
    connection = tx.connection()
    if connection.execute(_ANY_READY, {"now": tx.now}).first():
        return tx.now
    return connection.scalar(_FIRST_READY_AT)


def candidates(
    tx: Transaction, nodes: Sequence[NodeCapacity], skip: Collection[object] = ()
) -> list[str]:
    """The ids of the jobs that could start now, best first.

    Each set of labels is read on its own, so jobs that no node can take never hide the rest.
    """
    found: list[tuple[int, int, str]] = []
    # An ephemeral node may refuse a job's next worker, and must then be offered the later jobs.
    limit = min(BATCH, sum(BATCH if node.is_ephemeral else node.free for node in nodes))
    for labels in tx.scalars(select(Job.labels).where(Job.state.in_(ACTIVE)).distinct()).all():
        if choose_node(nodes, labels.split(",") if labels else []):
            query = select(-Job.priority, Job.number, Job.id).where(
                *_waiting(), Job.not_before <= tx.now, Job.labels == labels, Job.id.not_in(skip)
            )
            found += tx.execute(query.order_by(Job.priority.desc(), Job.number).limit(limit)).all()
    return [job_id for *_, job_id in sorted(found)[:BATCH]]


def assign(
    tx: Transaction, nodes: Sequence[NodeCapacity], job_ids: Sequence[str]
) -> list[Assignment]:
    """Reserve a slot for each attempt that the jobs need, as far as the nodes have room."""
    assignments: list[Assignment] = []
    fixed = [node for node in nodes if not node.is_ephemeral]
    for job_id in job_ids:
        if len(assignments) >= BATCH:  # the other jobs wait for the loop's next run
            break
        job = tx.lock(Job, Job.id == job_id)
        # It may have been cancelled, or have begun to wait for a retry, since it was chosen.
        if job is None or job.drained or not job.state.active or job.not_before > tx.now:
            continue
        if problem := documents.unsupported(job.spec):
            fail_to_start(tx, job.id, problem)
            continue
        wanted = job.workers if job.attempts_wanted is None else job.attempts_wanted
        active = lifecycle.active_attempts(tx, job)
        is_elastic = wanted > 1 and len(fixed) < len(nodes)
        useful = demand.useful_workers(tx, job.spec, wanted, active) if is_elastic else wanted
        for count in range(len(active), wanted):
            # A worker that would only wait for its domain's limit must not keep a paid node busy.
            if not (node := choose_node(nodes if count < useful else fixed, job.required_labels)):
                break
            node.take(job.required_labels)
            assignments.append(_reserve(tx, job, node))
    return assignments


def fail_to_start(tx: Transaction, job_id: str, cause: str) -> None:
    lifecycle.abort(tx, job_id, Verdict(Reason.CANNOT_START, f"The job cannot start ({cause})."))


def _reserve(tx: Transaction, job: Job, node: NodeCapacity) -> Assignment:
    assert job.release_id is not None
    latest = select(func.max(Attempt.number)).where(Attempt.job_number == job.number)
    number = (tx.scalar(latest) or 0) + 1
    attempt = Attempt(
        id=attempts.attempt_id(job, number),
        job_number=job.number,
        number=number,
        node_id=node.node_id,
        node=node.name,
        state=State.QUEUED,
        last_contact_at=tx.now,
        progressed_at=tx.now,
    )
    tx.add(attempt)
    return Assignment(attempt.id, node.node_id, job.project, job.spider, job.release_id)


def _waiting() -> list[ColumnElement[bool]]:
    return [Job.state.in_(ACTIVE), Job.drained.is_(False), ~Job.awaits_selection, _vacancies() > 0]


def _vacancies() -> ColumnElement[int]:
    active = select(func.count()).where(Attempt.job_number == Job.number, Attempt.state.in_(ACTIVE))
    return func.coalesce(Job.attempts_wanted, Job.workers) - active.scalar_subquery()


# Built once, since building these queries costs more than running them.
_ANY_READY = select(Job.number).where(*_waiting(), Job.not_before <= bindparam("now")).limit(1)
_FIRST_READY_AT = select(func.min(Job.not_before)).where(*_waiting())
