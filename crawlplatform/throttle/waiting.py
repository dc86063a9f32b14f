"""Counts the requests that wait for each domain, so that they hold up no other domain.

A request that sleeps in a middleware uses one of Scrapy's CONCURRENT_REQUESTS, so one slow domain
would soon use them all. So the engine's concurrency is raised by one for each waiting request, and
``DomainQueue`` holds back a domain's other requests until the waiting ones have been sent.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from scrapy import Request
from scrapy.crawler import Crawler

from crawlplatform import scrapy_internals
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.throttle.closing import ClosingRules

MAX_EXTRA_CONCURRENCY = 10_000
STUCK_SECONDS = 2.0


class WaitingRequests:
    def __init__(self, crawler: Crawler, report_progress: Callable[[], None]) -> None:
        self.on_domain_free: Callable[[str], object] = lambda domain: None
        self.is_saturated: Callable[[], bool] = lambda: False
        """Whether requests are waiting for one of the process's own CONCURRENT_REQUESTS."""
        self.reasons: dict[str, str] = {}
        """Why each domain's requests wait, if it is for more than the ordinary rate limit."""
        self._crawler, self._report_progress = crawler, report_progress
        self._closing = ClosingRules(crawler)
        self._counts: Counter[str] = Counter()
        self._moved_at: dict[str, float] = {}
        self._extra_concurrency = 0

    def __contains__(self, domain: str) -> bool:
        return domain in self._counts

    @property
    def domains(self) -> int:
        """How many domains have requests that wait."""
        return len(self._counts)

    def is_stuck(self, domain: str) -> bool:
        """Whether the domain's requests have waited for a while, and none has been sent.

        A worker takes other work in place of a stuck domain's. In a saturated process every domain
        waits, and more work would only lengthen the waits, so none counts as stuck.
        """
        if domain not in self or self.is_saturated():
            return False
        return time.monotonic() - self._moved_at[domain] > STUCK_SECONDS

    @contextmanager
    def waiting_for(self, domain: str) -> Iterator[None]:
        # Without a bound for each domain, a project's own scheduler would be emptied into the
        # downloader. The bound allows one extra request, for the domain's robots.txt.
        limit = self._crawler.settings.getint("CONCURRENT_REQUESTS")  # 0 means no limit
        has_room = self._counts[domain] <= limit and self._extra_concurrency < MAX_EXTRA_CONCURRENCY
        extra = int(limit > 0 and has_room)
        self._counts[domain] += 1
        self._moved_at.setdefault(domain, time.monotonic())
        self._add_concurrency(extra)
        try:
            yield
        finally:
            self._counts[domain] -= 1
            self._moved_at[domain] = time.monotonic()
            if not self._counts[domain]:
                del self._counts[domain], self._moved_at[domain]
                self.reasons.pop(domain, None)
                self.on_domain_free(domain)
            self._add_concurrency(-extra)

    def explain(self) -> str:
        reasons = ((domain, why) for domain, why in self.reasons.items() if why)
        return next((f"Waiting for {domain}, because {why}." for domain, why in reasons), "")

    def check_open(self, request: Request | None = None) -> None:
        """Raise if the spider's closing ends the wait. Every loop that waits calls this each pass.

        Scrapy closes only when every request has returned, and a pause can last an hour. The call
        also counts as progress, because waiting is not a stall. A deadlocked request makes no call.
        """
        self._report_progress()
        if self._closing.must_give_up(request):
            raise ClosedFirstError("the spider closed first")

    def _add_concurrency(self, change: int) -> None:
        self._extra_concurrency += change
        scrapy_internals.add_concurrency(self._crawler, change)
        scrapy_internals.wake_engine(self._crawler)
