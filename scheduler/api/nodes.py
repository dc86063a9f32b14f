"""/api/nodes"""

from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel

from crawlplatform.protocol import Usage
from scheduler.api.dependencies import ADMIN, READ, Db
from scheduler.api.paging import Page
from scheduler.store.cluster import nodes
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import Node

router = APIRouter(prefix="/api/nodes", tags=["nodes"], dependencies=[READ])


class NodeView(BaseModel):
    id: str
    name: str
    url: str
    alive: bool
    draining: bool
    problem: str
    """Why it takes no jobs, if it takes none."""
    archive_problem: str
    """Why it takes no jobs that need the archive."""
    lacking: dict[str, str]
    """By the id of an active release, why it does not have its libraries."""
    version: str
    slots: int
    busy: int
    labels: list[str]
    usage: Usage | None
    seen_at: datetime


@router.get("")
def list_nodes(db: Db) -> Page[NodeView]:
    with db.read() as tx:
        busy = nodes.busy_slots(tx)
        return Page(results=[_view(tx, node, busy) for node in nodes.list_all(tx)])


@router.post("/{node}/drain", dependencies=[ADMIN])
def drain_node(node: str, db: Db) -> NodeView:
    """It takes no new jobs, even after a restart, and finishes those that it has."""
    return _set_draining(db, node, draining=True)


@router.post("/{node}/resume", dependencies=[ADMIN])
def resume_node(node: str, db: Db) -> NodeView:
    return _set_draining(db, node, draining=False)


@router.delete("/{node}", status_code=204, dependencies=[ADMIN])
def forget_node(node: str, db: Db) -> None:
    with db.write() as tx:
        nodes.remove(tx, nodes.lock_named(tx, node))


def _set_draining(db: Database, name: str, *, draining: bool) -> NodeView:
    with db.write() as tx:
        node = nodes.lock_named(tx, name)
        node.draining = draining
        return _view(tx, node, nodes.busy_slots(tx))


def _view(tx: Transaction, node: Node, busy: dict[str, int]) -> NodeView:
    return NodeView(
        id=node.id,
        name=node.name,
        url=node.url,
        alive=nodes.is_alive(tx, node),
        draining=node.draining,
        problem=nodes.unavailable_reason(tx, node),
        archive_problem=node.archive_problem,
        lacking=node.missing_libraries,
        version=node.version,
        slots=node.slots,
        busy=busy.get(node.id, 0),
        labels=node.labels,
        usage=node.usage,
        seen_at=node.seen_at,
    )
