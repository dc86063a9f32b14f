"""Where requests wait for their domain without holding up any other.

A request that sleeps in a middleware keeps one of Scrapy's CONCURRENT_REQUESTS, so one slow domain
would soon hold them all. Here the engine is lent a place for each request that waits, and the
queue hands out no more of a domain's requests until the waiting ones have gone.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.utils.asyncio import run_in_thread, sleep

from crawlplatform.cluster.commons import commons_of
from crawlplatform.errors import UnavailableError

logger = logging.getLogger(__name__)

T = TypeVar("T")

MOST_PLACES_LENT = 10_000
OUTAGE_PAUSE_SECONDS = 0.5
STUCK_SECONDS = 2.0


class RequestLostError(IgnoreRequest):
    """The platform has given up on a request, so its job is not complete."""


class ClosedFirstError(IgnoreRequest):
    """The request was still waiting when the spider closed, and was never sent."""


class Lobby:
    def __init__(self, crawler: Crawler) -> None:
        self.commons = commons_of(crawler)
        self.on_vacated: Callable[[str], object] = lambda domain: None
        self.reasons: dict[str, str] = {}
        """By domain, why its wait is more than the ordinary one for its turn."""
        self.outage = ""
        self.looks = 0
        """How often a request has looked whether it may go. A deadlocked one does not."""
        self._crawler = crawler
        self._waiting: Counter[str] = Counter()
        self._moved_at: dict[str, float] = {}
        self._lent = 0

    def __contains__(self, domain: str) -> bool:
        return domain in self._waiting

    def is_stuck(self, domain: str) -> bool:
        """Whether its requests have been waiting for a while, with none let through."""
        return domain in self and time.monotonic() - self._moved_at[domain] > STUCK_SECONDS

    @contextmanager
    def waiting_for(self, domain: str) -> Iterator[None]:
        own = self._crawler.settings.getint("CONCURRENT_REQUESTS")
        # The bound for a domain keeps a project's own scheduler from being emptied into here.
        # It is one over, for the domain's robots.txt.
        places = int(self._waiting[domain] <= own and self._lent < MOST_PLACES_LENT)
        self._waiting[domain] += 1
        self._moved_at.setdefault(domain, time.monotonic())
        self._lend(places)
        try:
            yield
        finally:
            self._waiting[domain] -= 1
            self._moved_at[domain] = time.monotonic()
            if not self._waiting[domain]:
                del self._waiting[domain], self._moved_at[domain]
                self.reasons.pop(domain, None)
                self.on_vacated(domain)
            self._lend(-places)

    def explain(self) -> str:
        if self.outage:
            return f"Waiting, because {self.outage}."
        reasons = (
            f"Waiting for {name}, because {why}." for name, why in self.reasons.items() if why
        )
        return next(reasons, "")

    def leave_if_closing(self) -> None:
        """Scrapy closes only once every request is back, and a pause may last an hour."""
        self.looks += 1
        slot = self._crawler.engine._slot
        if slot is None or slot.closing is not None:
            raise ClosedFirstError("the spider closed first")

    async def consult(self, call: Callable[..., T], *arguments: Any) -> T:
        """Call the ledger without blocking the reactor. While Redis is away, crawling waits."""
        if not self.commons.ledger.shared:
            return call(*arguments)
        while True:
            try:
                result = await run_in_thread(call, *arguments)
            except UnavailableError as error:
                if not self.outage:
                    logger.warning("Waiting, because %s", error)
                self.outage = str(error).rstrip(".")
                self.leave_if_closing()
                await sleep(OUTAGE_PAUSE_SECONDS)
            else:
                self.outage = ""
                return result

    def wake_engine(self) -> None:
        """Left alone, it would look at its queue again only after 5 s."""
        slot = self._crawler.engine._slot
        if slot is not None and slot.closing is None:
            slot.nextcall.schedule()

    def _lend(self, places: int) -> None:
        self._lent += places
        self._crawler.engine.downloader.total_concurrency += places
        self.wake_engine()


_by_crawler: WeakKeyDictionary[Crawler, Lobby] = WeakKeyDictionary()


def lobby_of(crawler: Crawler) -> Lobby:
    if crawler not in _by_crawler:
        _by_crawler[crawler] = Lobby(crawler)
    return _by_crawler[crawler]
