"""What a crawl knows of its connections to one proxy."""

import threading
import time
from collections.abc import Callable

from crawlplatform.rules.proxy import Proxy


class Link:
    """Counts the bytes of all connections to a proxy, and can abort the requests on them.

    Both the reactor's thread and the relay's use it.
    """

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.bytes = 0
        self.received_at = 0.0
        self.was_used = False
        """Whether any request has really gone to the proxy."""
        self.fault = ""
        """Why its requests were aborted. New connections fail too, until this is cleared."""
        self.abort_callbacks: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def on_sent(self, size: int) -> None:
        with self._lock:
            self.bytes += size

    def on_received(self, size: int) -> None:
        with self._lock:
            self.bytes += size
        self.received_at = time.monotonic()

    def abort(self, fault: str) -> None:
        self.fault = fault
        for callback in self.abort_callbacks.copy():
            callback()
