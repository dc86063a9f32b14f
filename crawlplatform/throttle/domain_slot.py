"""One process's dealings with one domain."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import median_low

from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

from crawlplatform.cluster.rate_limiter import Permit

MOST_HELD_UP = 1.0
GIVE_UP_AFTER = 1800.0


class Lane:
    """Built on Deferreds, because a project may use a reactor without asyncio."""

    def __init__(self) -> None:
        self.lacks_proxy = False
        self.spare: list[Permit] = []
        """The rest of the last bunch, for the requests that are waiting."""
        self.asked_at = 0.0
        self._next = (0.0, 0.0)
        self._is_taken = False
        self._line: deque[Deferred[bool]] = deque()
        self._alarm: Deferred[None] | None = None
        self._recent_times: deque[float] = deque(maxlen=7)
        self._trouble: tuple[float, float] | None = None

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """One request at a time, in order of arrival. False for one that is merely let along."""
        leads, is_taken, self._is_taken = True, self._is_taken, True
        if is_taken:
            self._line.append(Deferred())
            leads = await maybe_deferred_to_future(self._line[-1])
        try:
            yield leads
        finally:
            if leads:
                call_later(0, self._call_next)  # once this request has reached the downloader

    def let_along(self, count: int) -> None:
        for called in [self._line.popleft() for _ in range(min(count, len(self._line)))]:
            called.callback(False)

    def _call_next(self) -> None:
        self._is_taken = bool(self._line)
        if self._line:
            self._line.popleft().callback(True)

    @property
    def waiting(self) -> int:
        """Behind the one whose turn it is."""
        return len(self._line)

    @property
    def is_idle(self) -> bool:
        """Whether nothing would be lost by forgetting it."""
        return not (self._is_taken or self._trouble)

    def expect(self, interval: float, next_at: float) -> None:
        self._next = (interval, next_at)

    def too_soon(self, interval: float, now: float) -> float:
        """For how long the ledger is sure to say no, unless the rule has changed."""
        return max(0.0, self._next[1] - now) if interval == self._next[0] else 0.0

    async def nap(self, seconds: float) -> None:
        """Sleep, until woken if that is sooner."""
        alarm = self._alarm = Deferred()
        timer = call_later(seconds, self.wake)
        await maybe_deferred_to_future(alarm)
        timer.cancel()

    def wake(self) -> None:
        alarm, self._alarm = self._alarm, None
        if alarm:
            alarm.callback(None)

    def held_up(self, elapsed: float) -> float:
        """How late a request may have reached the site, judging by how long they usually take."""
        usual = median_low(self._recent_times or [0])  # which one stall does not move
        self._recent_times.append(elapsed)
        return min(max(elapsed - usual, 0), MOST_HELD_UP)

    def note(self, *, trouble: bool, now: float) -> None:
        self._trouble = (self._trouble[0] if self._trouble else now, now) if trouble else None

    @property
    def hopeless(self) -> bool:
        """Without this, a long queue for a dead site would be worked off one rest at a time."""
        return self._trouble is not None and self._trouble[1] - self._trouble[0] > GIVE_UP_AFTER
