"""How fast each token may submit work."""

import threading

BURST_SECONDS = 10


class SubmitRateLimiter:
    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._paid_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def try_acquire(self, name: str, now: float) -> bool:
        """A token that has been quiet may send ``BURST_SECONDS``' worth at once."""
        with self._lock:
            paid_until = max(self._paid_until.get(name, now), now)
            if paid_until - now >= BURST_SECONDS:
                return False
            self._paid_until[name] = paid_until + self._interval
            return True
