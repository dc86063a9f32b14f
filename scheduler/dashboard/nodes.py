"""/nodes: every machine of the cluster."""

from fastapi import APIRouter, Request, Response

from scheduler.api.dependencies import Db
from scheduler.api.nodes import list_nodes
from scheduler.dashboard.redis_state import Probed
from scheduler.dashboard.rendering import render
from scheduler.store.cluster import lease, replicas

router = APIRouter()


@router.get("/nodes")
def show_nodes(request: Request, db: Db, redis: Probed) -> Response:
    nodes = sorted(list_nodes(db).results, key=lambda node: node.alive)
    with db.read() as tx:
        leader, running = lease.current(tx), replicas.list_alive(tx)
    holder = leader.holder if leader else None
    return render(request, "nodes", nodes=nodes, replicas=running, leader=holder, redis=redis)
