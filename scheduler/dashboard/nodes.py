"""/nodes, which shows the cluster's nodes and schedulers."""

from fastapi import APIRouter, Request, Response

from crawlplatform.protocol import Role
from scheduler.api.dependencies import Db
from scheduler.dashboard.actions import Action, Click, Done, Preview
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


def _name_node(click: Click) -> Preview:
    return Preview({node.id: node.name for node in nodes.list_all(click.db)}.get(click.name, ""))


@Action("/nodes/{name}/drain", "Drain", Role.ADMIN, back="/nodes", preview=_name_node)
def drain_node(click: Click) -> Done:
    nodes.set_draining(click.db, click.name, draining=True)
    return Done("You drained the node.")


@Action("/nodes/{name}/resume", "Resume", Role.ADMIN, back="/nodes", preview=_name_node)
def resume_node(click: Click) -> Done:
    node = nodes.set_draining(click.db, click.name, draining=False)
    problem = node.problem if node.alive else "is dead"
    return Done(
        f"You resumed {node.name}."
        + (f" It takes no jobs for as long as it {problem}." if problem else "")
    )


@Action(
    "/nodes/{name}/forget",
    "Forget node",
    Role.ADMIN,
    "The node leaves the list, and its alert closes. If it starts again, it rejoins.",
    back="/nodes",
    preview=_name_node,
)
def forget_node(click: Click) -> Done:
    nodes.remove(click.db, click.name)
    return Done("You took the node off the list.")
