"""What one process keeps for one domain: its queue for permits, and its recent results."""

from collections import deque
from statistics import median_low

from crawlplatform.cluster.rate_limiter import Permit
from crawlplatform.waits import FifoLock, Wakeup

MAX_ARRIVAL_DELAY = 1.0
GIVE_UP_SECONDS = 1800.0


class DomainSlot:
    def __init__(self) -> None:
        self.lock = FifoLock()
        """Only the request that holds this asks the rate limiter for a permit."""
        self.wakeup = Wakeup()
        self.spare_permits: list[Permit] = []
        """The unused permits of the last batch."""
        self.asked_at = 0.0
        self.lacks_proxy = False
        self._interval = self._next_permit_at = 0.0
        self._latencies: deque[float] = deque(maxlen=7)
        self._failing_since: float | None = None
        self._failed_at = 0.0

    @property
    def is_idle(self) -> bool:
        """Whether the slot can be dropped without losing anything."""
        return not self.lock.is_locked and self._failing_since is None

    @property
    def is_dead(self) -> bool:
        """Whether to drop the domain's requests. Each would otherwise wait out a whole pause."""
        since = self._failing_since
        return since is not None and self._failed_at - since > GIVE_UP_SECONDS

    def expect_next_permit(self, interval: float, at: float) -> None:
        self._interval, self._next_permit_at = interval, at

    def seconds_to_next_permit(self, interval: float, now: float) -> float:
        """For how long the limiter is sure to refuse. That is unknown once the rate has changed."""
        return max(0.0, self._next_permit_at - now) if interval == self._interval else 0.0

    def estimate_arrival_delay(self, latency: float) -> float:
        """Estimate how late a request reached the site, from how much slower it was than usual."""
        usual = median_low(self._latencies or [0])  # one stall does not move a median
        self._latencies.append(latency)
        return min(max(latency - usual, 0), MAX_ARRIVAL_DELAY)

    def record_result(self, *, failed: bool, now: float) -> None:
        if not failed:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = now
        self._failed_at = now
