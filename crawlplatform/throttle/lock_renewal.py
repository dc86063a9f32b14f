"""Renews all of a process's locks in one call, because a broad crawl may hold thousands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from scrapy.utils.asyncio import create_looping_call
from scrapy.utils.defer import deferred_from_coro

from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.exceptions import ClosedFirstError

LOCK_SECONDS = 10.0


class LockRenewal:
    def __init__(self, backend: AsyncBackend, holder: str) -> None:
        self._backend, self._holder = backend, holder
        self._held: dict[str, Callable[[], bool]] = {}
        self._loop = create_looping_call(self._start_renewal)

    @contextmanager
    def keeping(self, name: str, should_release: Callable[[], bool]) -> Iterator[None]:
        """Renew a lock during the block, but release it whenever ``should_release`` says so."""
        self._held[name] = should_release
        if not self._loop.running:
            self._loop.start(LOCK_SECONDS / 4, now=False)
        try:
            yield
        finally:
            del self._held[name]
            if not self._held:
                self._loop.stop()

    def _start_renewal(self) -> None:
        if not self._backend.outage:
            deferred_from_coro(self._renew())

    async def _renew(self) -> None:
        seconds = {name: 0 if release() else LOCK_SECONDS for name, release in self._held.items()}
        with suppress(ClosedFirstError):  # closing while Redis is down
            await self._backend.call(self._backend.cache.lock_many, seconds, self._holder)
