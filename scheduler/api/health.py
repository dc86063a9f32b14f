"""/health, which is open and so names no host and no address."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

import anyio
import redis
from fastapi import APIRouter, Response
from pydantic import BaseModel
from redis.backoff import NoBackoff
from redis.retry import Retry

from crawlplatform.errors import UnavailableError
from scheduler.api.access import Db, Settings
from scheduler.store import lease, nodes
from scheduler.store.database import Database

router = APIRouter(tags=["health"])

T = TypeVar("T")

ANSWER_WITHIN_SECONDS = 4
REDIS_SECONDS = 2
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
async def check_health(response: Response, db: Db, config: Settings) -> Health:
    checks = await _in_time(partial(_from_database, db)) or {"database": False}
    if config.redis_url:
        checks["redis"] = bool(await _in_time(partial(_redis_answers, config.redis_url)))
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
            leader, alive = lease.current(tx), nodes.alive(tx)
    except UnavailableError:
        return {"database": False}
    return {"database": True, "leader": leader is not None, "nodes": bool(alive)}


def _redis_answers(url: str) -> bool:
    try:
        with redis.Redis.from_url(
            url,
            socket_timeout=REDIS_SECONDS,
            socket_connect_timeout=REDIS_SECONDS,
            retry=Retry(NoBackoff(), 0),
        ) as client:
            return bool(client.ping())
    except (redis.RedisError, ValueError):
        return False
