"""The nodes that have joined the cluster, and their free capacity."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import func, select

from crawlplatform.errors import ConflictError, NotFoundError
from crawlplatform.protocol import SHUTTING_DOWN, NodeStatus
from scheduler.policy import disks
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.disks import FullDisk
from scheduler.policy.liveness import MAX_NODE_SILENCE
from scheduler.policy.placement import ARCHIVE_LABEL, LIBRARIES_LABEL, NodeCapacity
from scheduler.policy.states import ACTIVE, Reason, State
from scheduler.policy.verdict import Verdict
from scheduler.store.alerts import alerts
from scheduler.store.batches import JOBS_PER_BATCH
from scheduler.store.cluster import pools
from scheduler.store.database import Transaction
from scheduler.store.jobs import attempts
from scheduler.store.tables import Attempt, Job, Node, Release

SUSPEND_FOR = timedelta(seconds=15)
_COUNT = select(func.count()).select_from(Node)


def lock(tx: Transaction, node_id: str) -> Node | None:
    return tx.lock_by(Node, Node.id, node_id)


def lock_node_of(tx: Transaction, attempt_id: str) -> None:
    if node_id := tx.scalar(select(Attempt.node_id).where(Attempt.id == attempt_id)):
        lock(tx, node_id)


def check_in(
    tx: Transaction, node_id: str, status: NodeStatus, active: Sequence[Release] = ()
) -> None:
    node = lock(tx, node_id)
    if node is None:
        node = Node(id=node_id)
    elif node.key != status.key:
        if not status.joining:
            raise ConflictError(
                f"another node, at {node.url}, has joined with this one's id; "
                "if one folder is a copy of the other, delete the file node-id in the copy"
            )
        give_up_attempts(tx, node_id, status.key)
        node.suspended_until = None
        _report_crash(tx, node)
    node.name, node.url, node.key = status.name, status.url, status.key
    node.slots, node.labels, node.problem = status.slots, status.labels, status.problem
    node.reserved, node.usage, node.seen_at = status.reserved, status.usage, tx.now
    node.archive_problem, node.version = status.archive_problem, status.version
    node.python, node.ephemeral = status.python or None, status.ephemeral
    node.missing_libraries = {
        release.id: why
        for release in active
        if release.requirements and (why := status.stock.get(release.id, "is installing them"))
    }
    tx.add(node)
    if status.joining:
        pools.end_launch(tx, node.name)
    if status.problem == SHUTTING_DOWN:
        _withdraw_unclaimed(tx, node)
    if status.is_last and node.ephemeral:
        tx.flush()
        tx.delete(node)


def give_up_attempts(tx: Transaction, node_id: str, key: str) -> bool:
    """End a batch of the attempts of a node that has restarted with a new key, and killed them.

    Repeat this until it returns False.
    """
    if (node := lock(tx, node_id)) is None or node.key == key:
        return False
    lost = Verdict(
        Reason.LOST, f"{node.name} restarted while the attempt ran. See the node's own log for why."
    )
    batch = attempts.active_on_node(tx, node.id, JOBS_PER_BATCH)
    for job, attempt in batch:
        if attempts.lock(tx, attempt.id) is None or attempt.node_id != node.id:
            continue
        if attempt.state == State.QUEUED:
            tx.delete(attempt)
        elif attempt.state == State.RUNNING:
            attempts.end(tx, job, attempt, lost)
            if attempt.state == State.RUNNING:  # its tasks' items have filled this batch
                break
    return bool(batch)


def attempts_to_stop(tx: Transaction, attempt_ids: Sequence[str]) -> list[str]:
    """Which of a node's attempts should not be running."""
    if not attempt_ids:
        return []
    wanted = select(Attempt.id).where(
        Attempt.id.in_(attempt_ids),
        Attempt.state == State.RUNNING,
        Attempt.stop_requested_at.is_(None),
    )
    return sorted(set(attempt_ids) - set(tx.scalars(wanted)))


def suspend(tx: Transaction, node_id: str, cause: str) -> None:
    """Send no jobs for a while to a node that sends heartbeats but does not accept jobs."""
    if node := lock(tx, node_id):
        node.suspended_until, node.suspension_cause = tx.now + SUSPEND_FOR, cause


def list_all(tx: Transaction) -> Sequence[Node]:
    return tx.scalars(select(Node).order_by(Node.name, Node.id)).all()


def count(tx: Transaction) -> int:
    return tx.connection().execute(_COUNT).scalar_one()


def is_alive(tx: Transaction, node: Node) -> bool:
    return tx.now - node.seen_at <= MAX_NODE_SILENCE


def list_alive(tx: Transaction) -> list[Node]:
    return [node for node in list_all(tx) if is_alive(tx, node)]


def unavailable_reason(tx: Transaction, node: Node) -> str:
    if node.draining:
        return "is draining"
    if node.suspended_until and node.suspended_until > tx.now:
        return node.problem or node.suspension_cause
    return node.problem


def full_disk(node: Node) -> FullDisk | None:
    if not node.problem.startswith(disks.NODE_DISK_FULL):
        return None
    return disks.full_node(node.name, disks.space_of(node.usage))


def busy_slots(tx: Transaction) -> dict[str, int]:
    query = select(Attempt.node_id, func.count()).where(Attempt.state.in_(ACTIVE))
    return dict(tx.execute(query.group_by(Attempt.node_id)).all())


def capacities(tx: Transaction) -> list[NodeCapacity]:
    found = {
        node.id: NodeCapacity(
            node_id=node.id,
            name=node.name,
            labels=frozenset([*node.labels, *([] if node.archive_problem else [ARCHIVE_LABEL])]),
            slots=node.slots,
            busy=0,
            unavailable_reason=unavailable_reason(tx, node),
            reserved=dict(node.reserved),
            is_ephemeral=node.ephemeral,
            missing_libraries={
                LIBRARIES_LABEL + release: why for release, why in node.missing_libraries.items()
            },
        )
        for node in list_alive(tx)
    }
    query = select(Attempt.node_id, Job.labels, func.count()).where(
        Attempt.state.in_(ACTIVE), Attempt.job_number == Job.number, Attempt.node_id.in_(found)
    )
    for node_id, labels, busy in tx.execute(query.group_by(Attempt.node_id, Job.labels)):
        found[node_id].take(labels.split(","), busy)
    return list(found.values())


def lock_named(tx: Transaction, name_or_id: str) -> Node:
    matches = [node.id for node in list_all(tx) if name_or_id in (node.name, node.id)]
    if len(matches) > 1:
        raise ConflictError(
            f"several nodes are called {name_or_id}; use an id: {', '.join(matches)}"
        )
    if not matches or (node := lock(tx, matches[0])) is None:
        raise NotFoundError(f"there is no node {name_or_id!r}; `crawlctl nodes` lists them")
    return node


def remove(tx: Transaction, node: Node) -> None:
    if is_alive(tx, node):
        raise ConflictError(f"{node.name} is alive and would join again; stop it first")
    tx.delete(node)
    alerts.dismiss(
        tx, [AlertKind.NODE_LOST], node.name, f"Node {node.name} has been taken off the list"
    )


def is_departing(tx: Transaction, node: Node) -> bool:
    """Whether it is an ephemeral node that is going or gone, which is no problem."""
    return node.ephemeral and (node.problem == SHUTTING_DOWN or not is_alive(tx, node))


def forget_if_silent(tx: Transaction, node_id: str) -> None:
    """Its attempts are then lost, as any silent ones are. If it is only cut off, it joins again."""
    if (node := lock(tx, node_id)) and not is_alive(tx, node):
        tx.delete(node)


def _withdraw_unclaimed(tx: Transaction, node: Node) -> None:
    """A node that is shutting down starts none of the attempts that were on their way to it."""
    unclaimed = select(Attempt.id).where(Attempt.state == State.QUEUED, Attempt.node_id == node.id)
    for attempt_id in tx.scalars(
        unclaimed.order_by(Attempt.job_number).limit(JOBS_PER_BATCH)
    ).all():
        attempts.withdraw(tx, attempt_id, node.id)


def _report_crash(tx: Transaction, node: Node) -> None:
    """Alert on a restart, since a node that restarts at once is never silent for long enough."""
    if node.problem != SHUTTING_DOWN and not (node.draining or node.ephemeral):
        cause = (
            f"It stopped without warning at {node.seen_at:%H:%M:%S} UTC, and has started again. "
            "Its own log may say why."
        )
        alerts.report(
            tx,
            Incident(AlertKind.NODE_LOST, node.name, f"Node {node.name} was lost", cause, "/nodes"),
        )
