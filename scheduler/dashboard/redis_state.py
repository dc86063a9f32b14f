"""Pings Redis once for each page, so that a frozen Redis costs one timeout and not several."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from crawlplatform.cluster.backend import RedisBackend
from scheduler.api.dependencies import OptionalBackend
from scheduler.services.diagnosis import redis_answers


@dataclass(frozen=True)
class RedisState:
    backend: RedisBackend | None
    """None if there is no Redis, or if it is down."""
    is_down: bool = False


def probe(backend: OptionalBackend) -> RedisState:
    if backend and not redis_answers(backend):
        return RedisState(None, is_down=True)
    return RedisState(backend)


ProbedRedis = Annotated[RedisState, Depends(probe)]
