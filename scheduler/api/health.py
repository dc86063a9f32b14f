"""/health, which is open and so names no host and no address."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import anyio
from fastapi import APIRouter, Response
from pydantic import BaseModel

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.errors import UnavailableError
from scheduler.api.dependencies import Db, Ledger
from scheduler.store.cluster import lease, nodes
from scheduler.store.database import Database

router = APIRouter(tags=["health"])

T = TypeVar("T")

ANSWER_WITHIN_SECONDS = 4
FAULTS = {
    "database": "the database does not answer",
    "redis": "Redis does not answer",
    "leader": "no scheduler leads",
    "nodes": "no node is alive",
}


class Health(BaseModel):
    status: Literal["ok", "error"]
    message: str
    checks: dict[str, bool]


@router.get("/health", responses={503: {"model": Health}})
async def check_health(response: Response, db: Db, ledger: Ledger) -> Health:
    checks = await _in_time(partial(_from_database, db)) or {"database": False}
    if ledger:
        checks["redis"] = bool(await _in_time(partial(_redis_answers, ledger)))
    if faults := [FAULTS[name] for name, passed in checks.items() if not passed]:
        response.status_code = 503
        return Health(status="error", message="; ".join(faults), checks=checks)
    return Health(status="ok", message="all is well", checks=checks)


async def _in_time(check: Callable[[], T]) -> T | None:
    """Outside the shared thread pool, which a frozen database will have used up."""
    with anyio.move_on_after(ANSWER_WITHIN_SECONDS):
        alone = anyio.CapacityLimiter(1)
        return await anyio.to_thread.run_sync(check, abandon_on_cancel=True, limiter=alone)
    return None


def _from_database(db: Database) -> dict[str, bool]:
    try:
        with db.read() as tx:
            leader, alive = lease.current(tx), nodes.list_alive(tx)
    except UnavailableError:
        return {"database": False}
    return {"database": True, "leader": leader is not None, "nodes": bool(alive)}


def _redis_answers(ledger: RedisBackend) -> bool:
    try:
        ledger.ping()
    except UnavailableError:
        return False
    return True
