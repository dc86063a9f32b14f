"""Redis as a page needs it: asked once, so that a frozen one costs one timeout and not several."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends

from crawlplatform.cluster.backend import RedisBackend
from crawlplatform.errors import UnavailableError
from scheduler.api.dependencies import Ledger


@dataclass(frozen=True)
class RedisState:
    ledger: RedisBackend | None
    """None if there is no Redis, or if it is down."""
    is_down: bool = False


def probe(ledger: Ledger) -> RedisState:
    try:
        if ledger:
            ledger.ping()
    except UnavailableError:
        return RedisState(None, is_down=True)
    return RedisState(ledger)


Probed = Annotated[RedisState, Depends(probe)]
