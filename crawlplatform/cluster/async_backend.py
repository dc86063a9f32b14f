"""Calls the backend from a crawl without blocking the reactor, and waits out Redis outages."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from scrapy.utils.asyncio import run_in_thread, sleep
from scrapy.utils.defer import deferred_from_coro

from crawlplatform.cluster.backend import Backend, RedisBackend
from crawlplatform.cluster.health import HealthScore, Observation
from crawlplatform.errors import UnavailableError
from crawlplatform.waits import receive

logger = logging.getLogger(__name__)

T = TypeVar("T")

OUTAGE_PAUSE_SECONDS = 0.5


class AsyncBackend:
    def __init__(self, backend: Backend, check_open: Callable[[], None]) -> None:
        """``check_open`` is called during an outage, and raises if the wait should end."""
        self.limiter, self.cache = backend.limiter, backend.cache
        self.is_shared = isinstance(backend, RedisBackend)
        self.outage = ""
        self._health, self._check_open = backend.health, check_open

    async def call(self, method: Callable[..., T], *arguments: Any) -> T:
        """Run a blocking call to Redis in a thread, and repeat it for as long as Redis is down.

        The call is made even if the caller is cancelled, because it may free a permit or a lock.
        """
        if not self.is_shared:
            return method(*arguments)
        return await receive(deferred_from_coro(self._persist(method, arguments)), lambda _: None)

    async def record_health(self, observation: Observation) -> float:
        """Return the seconds of cool-down that the proxy or domain has left."""
        return await self.call(self._health.record, observation)

    async def health_of_proxy(self, proxy_id: str) -> HealthScore:
        return (await self.call(self._health.of_proxies, [proxy_id]))[0]

    async def _persist(self, method: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        while True:
            try:
                result = await run_in_thread(method, *arguments)
            except UnavailableError as error:
                if not self.outage:
                    logger.warning("Waiting, because %s", error)
                self.outage = str(error).rstrip(".")
                self._check_open()
                await sleep(OUTAGE_PAUSE_SECONDS)
            else:
                self.outage = ""
                return result
