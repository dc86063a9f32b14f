"""/api/nodes"""

from fastapi import APIRouter

from scheduler.api.dependencies import ADMIN, READ, Db
from scheduler.services import nodes
from scheduler.services.nodes import NodeView
from scheduler.services.views import Page

router = APIRouter(prefix="/api/nodes", tags=["nodes"], dependencies=[READ])


@router.get("")
def list_nodes(db: Db) -> Page[NodeView]:
    return Page(results=nodes.list_all(db))


@router.post("/{node}/drain", dependencies=[ADMIN])
def drain_node(node: str, db: Db) -> NodeView:
    """The node finishes its jobs and takes no new ones, even after a restart."""
    return nodes.set_draining(db, node, draining=True)


@router.post("/{node}/resume", dependencies=[ADMIN])
def resume_node(node: str, db: Db) -> NodeView:
    return nodes.set_draining(db, node, draining=False)


@router.delete("/{node}", status_code=204, dependencies=[ADMIN])
def forget_node(node: str, db: Db) -> None:
    nodes.remove(db, node)
