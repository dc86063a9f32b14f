"""/nodes, which shows the cluster's nodes and schedulers."""

from fastapi import APIRouter, Request, Response

from scheduler.api.dependencies import Db
from scheduler.dashboard.redis_state import ProbedRedis
from scheduler.dashboard.rendering import render
from scheduler.services import nodes
from scheduler.store.cluster import lease, replicas

router = APIRouter()


@router.get("/nodes")
def show_nodes(request: Request, db: Db, redis: ProbedRedis) -> Response:
    dead_first = sorted(nodes.list_all(db), key=lambda node: node.alive)
    with db.read() as tx:
        leader, running = lease.current(tx), replicas.list_alive(tx)
    holder = leader.holder if leader else None
    return render(request, "nodes", nodes=dead_first, replicas=running, leader=holder, redis=redis)
