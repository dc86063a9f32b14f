"""Listing, draining and removing nodes."""

from datetime import datetime

from pydantic import BaseModel

from crawlplatform.protocol import Usage
from scheduler.services.views import from_row
from scheduler.store.cluster import nodes
from scheduler.store.database import Database, Transaction
from scheduler.store.tables import Node


class NodeView(BaseModel):
    id: str
    name: str
    url: str
    alive: bool
    draining: bool
    ephemeral: bool
    departing: bool
    """Whether it is an ephemeral node that is going or gone."""
    problem: str
    """Why the node takes no jobs. Empty if it takes them."""
    archive_problem: str
    """Why the node takes no jobs that need the archive."""
    lacking: dict[str, str]
    """For each active release whose libraries the node lacks, by release id, the reason."""
    version: str
    python: str | None
    slots: int
    busy: int
    labels: list[str]
    usage: Usage | None
    seen_at: datetime


def list_all(db: Database) -> list[NodeView]:
    with db.read() as tx:
        busy = nodes.busy_slots(tx)
        return [_view(tx, node, busy) for node in nodes.list_all(tx)]


def set_draining(db: Database, name: str, *, draining: bool) -> NodeView:
    with db.write() as tx:
        node = nodes.lock_named(tx, name)
        node.draining = draining
        return _view(tx, node, nodes.busy_slots(tx))


def remove(db: Database, name: str) -> None:
    with db.write() as tx:
        nodes.remove(tx, nodes.lock_named(tx, name))


def _view(tx: Transaction, node: Node, busy: dict[str, int]) -> NodeView:
    return from_row(
        NodeView,
        node,
        alive=nodes.is_alive(tx, node),
        departing=nodes.is_departing(tx, node),
        problem=nodes.unavailable_reason(tx, node),
        lacking=node.missing_libraries,
        busy=busy.get(node.id, 0),
    )
