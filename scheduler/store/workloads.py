"""Shares the database among kinds of work, so that a crowd of one kind cannot starve another."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from crawlplatform.errors import UnavailableError

CONNECTION_WAIT_SECONDS = 10


class Workload(StrEnum):
    LEASE = "the lease"
    LOOPS = "the scheduler's loops"
    NODES = "reports from nodes"
    HEARTBEATS = "heartbeats"
    ATTEMPTS = "attempts"
    MONITORING = "health checks"
    USERS = "users"


CONNECTIONS = {
    Workload.LEASE: 2,
    Workload.LOOPS: 6,
    Workload.NODES: 4,
    Workload.HEARTBEATS: 4,
    Workload.ATTEMPTS: 8,
    Workload.MONITORING: 2,
    Workload.USERS: 10,
}


class ConnectionQuotas:
    """Limits each workload to its own share of the pool's connections."""

    def __init__(self) -> None:
        self._free = {each: threading.Semaphore(count) for each, count in CONNECTIONS.items()}

    @contextmanager
    def hold(self, workload: Workload) -> Iterator[None]:
        if not self._free[workload].acquire(timeout=CONNECTION_WAIT_SECONDS):
            raise UnavailableError(
                f"all {CONNECTIONS[workload]} connections to the database for {workload} are busy"
            )
        try:
            yield
        finally:
            self._free[workload].release()


class RoundRobinLock:
    """A lock at which each workload has its own queue, and the queues take turns.

    The first thread in a queue waits for at most one thread of each other workload, however long
    their queues are.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._is_held = False
        self._queues: dict[Workload, deque[threading.Event]] = {}
        """The queues that are not empty, in the order of their turns."""

    @property
    def waiting(self) -> int:
        with self._mutex:
            return sum(map(len, self._queues.values()))

    @contextmanager
    def hold(self, workload: Workload) -> Iterator[None]:
        granted = threading.Event()
        with self._mutex:
            self._queues.setdefault(workload, deque()).append(granted)
            if not self._is_held:
                self._grant_next()
        try:
            granted.wait()
            yield
        finally:
            with self._mutex:
                if granted.is_set():
                    self._grant_next()
                else:  # a signal interrupted the wait
                    self._withdraw(workload, granted)

    def _grant_next(self) -> None:
        self._is_held = bool(self._queues)
        if self._queues:
            queue = self._queues.pop(workload := next(iter(self._queues)))
            queue.popleft().set()
            if queue:
                self._queues[workload] = queue

    def _withdraw(self, workload: Workload, waiter: threading.Event) -> None:
        self._queues[workload].remove(waiter)
        if not self._queues[workload]:
            del self._queues[workload]
