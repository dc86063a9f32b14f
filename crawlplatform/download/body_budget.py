"""Limits the memory that huge response bodies take together. Those that do not fit wait in turn."""

from collections.abc import Iterator

from scrapy import Request
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

from crawlplatform.meta import DIRECT
from crawlplatform.protocol import MB

HUGE_BYTES = 4 * MB  # a smaller body never waits
ASSUMED_BYTES = 64 * MB  # for a body whose size is not yet known


class BodyBudget:
    """A request keeps its share until its callback has ended. One body is admitted at any size."""

    def __init__(self) -> None:
        self.total_bytes = 0
        """With 0 there is no limit, as in a crawl that has no ``LargePages``."""
        self._shares: dict[Request, int] = {}
        self._waiting: dict[Request, tuple[int, list[Deferred[None]]]] = {}

    @property
    def waiting(self) -> Iterator[Request]:
        return iter(self._waiting)

    def applies_to(self, request: Request) -> bool:
        """A direct download has no callback to end its share, and one may be waiting for it.

        The key is False for a scheduled page's robots.txt, which is a direct download too.
        """
        return self.total_bytes > 0 and DIRECT not in request.meta

    def holds(self, request: Request) -> bool:
        return request in self._shares or request in self._waiting

    def reserve(self, request: Request, size: int | None) -> Deferred[None]:
        """Fire once the request has its share. One that has a share never waits for a larger."""
        granted: Deferred[None] = Deferred()
        size = ASSUMED_BYTES if size is None else size
        if request in self._shares:
            self._shares[request] = size
            granted.callback(None)
        else:
            self._waiting.setdefault(request, (size, []))[1].append(granted)
        self._admit()
        return granted

    async def wait(self, request: Request, size: int | None) -> None:
        await maybe_deferred_to_future(self.reserve(request, size))

    def release(self, request: Request) -> None:
        self._shares.pop(request, None)
        self._waiting.pop(request, None)
        self._admit()

    def _admit(self) -> None:
        while self._waiting:
            request, (size, waiters) = next(iter(self._waiting.items()))
            if self._shares and sum(self._shares.values()) + size > self.total_bytes:
                return
            del self._waiting[request]
            self._shares[request] = size
            for granted in waiters:
                if not granted.called:  # or else its wait was cancelled
                    granted.callback(None)
