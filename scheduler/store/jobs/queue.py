"""Handing queued jobs to nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, func, select

from scheduler.policy.placement import NodeCapacity, choose_node
from scheduler.policy.states import ACTIVE, State
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts, lifecycle
from scheduler.store.tables import Attempt, Job

BATCH = 100


@dataclass(frozen=True)
class Assignment:
    attempt_id: str
    node_id: str
    project: str
    spider: str
    release_id: str


def any_ready(tx: Transaction) -> bool:
    return tx.scalar(_ANY_READY, {"now": tx.now}) is not None


def count_unfilled_slots(tx: Transaction) -> int:
    """How many more attempts would start now, if there were slots for them."""
    return int(tx.scalar(select(func.sum(_vacancies())).where(*_ready(tx.now))) or 0)


def candidates(tx: Transaction, nodes: Sequence[NodeCapacity]) -> list[Job]:
    """The jobs that could start now, best first.

    Each set of labels is read on its own, so jobs that no node can take never hide the rest.
    """
    found: list[Job] = []
    most = min(BATCH, sum(node.free for node in nodes))
    for labels in tx.scalars(select(Job.labels).where(Job.state.in_(ACTIVE)).distinct()).all():
        if choose_node(nodes, labels.split(",") if labels else []):
            query = select(Job).where(*_ready(tx.now), Job.labels == labels)
            found += tx.scalars(query.order_by(Job.priority.desc(), Job.number).limit(most))
    return sorted(found, key=lambda job: (-job.priority, job.number))[:BATCH]


def assign(tx: Transaction, nodes: Sequence[NodeCapacity]) -> list[Assignment]:
    """Reserve a slot for each job that can have one."""
    assignments = []
    for job in candidates(tx, nodes):
        # Read again under its lock, since it may have been cancelled just now.
        if not tx.lock(Job, Job.number == job.number) or job.drained or not job.state.active:
            continue
        lacking = (job.workers if job.attempts_wanted is None else job.attempts_wanted) - len(
            lifecycle.active_attempts(tx, job)
        )
        while lacking > 0 and (node := choose_node(nodes, job.required_labels)):
            node.take(job.required_labels)
            lacking -= 1
            assignments.append(_reserve(tx, job, node))
    return assignments


def withdraw(tx: Transaction, attempt_id: str, node_id: str) -> bool:
    """Free a job whose attempt was never claimed. No process ran, so it costs no retry."""
    found = attempts.lock(tx, attempt_id)
    if found is None or (found[1].state, found[1].node_id) != (State.QUEUED, node_id):
        return False
    tx.delete(found[1])
    return True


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


def _ready(now: object) -> list[ColumnElement[bool]]:
    waiting = (Job.drained.is_(False), Job.not_before <= now, _vacancies() > 0)
    return [Job.state.in_(ACTIVE), *waiting]


def _vacancies() -> ColumnElement[int]:
    crew = select(func.count()).where(Attempt.job_number == Job.number, Attempt.state.in_(ACTIVE))
    return func.coalesce(Job.attempts_wanted, Job.workers) - crew.scalar_subquery()


# Built once, since that is most of what asking costs.
_ANY_READY = select(Job.number).where(*_ready(bindparam("now"))).limit(1)
