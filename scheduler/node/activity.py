"""Knows for how long a node has had nothing to do."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running, self._ended_at = 0, time.monotonic()

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._lock:
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running, self._ended_at = self._running - 1, time.monotonic()

    def idle_seconds(self) -> float:
        with self._lock:
            return 0 if self._running else time.monotonic() - self._ended_at
