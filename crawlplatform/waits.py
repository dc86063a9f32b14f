"""Waits that are safe to cancel, as a spider does with ``asyncio.wait_for``.

They use Deferreds and not asyncio's primitives, because a project may run a non-asyncio reactor.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import maybe_deferred_to_future
from twisted.internet.defer import Deferred

T = TypeVar("T")


async def receive(grant: Deferred[T], give_back: Callable[[T], object]) -> T:
    """Wait for a resource. If the wait is cancelled, give the resource back when it is granted.

    Cancelling ``grant`` itself would not be enough: a task can be cancelled after the resource was
    granted and before the task has resumed.
    """
    relay: Deferred[T] = Deferred()

    def pass_on(result: Any) -> Any:
        if not relay.called:
            relay.callback(result)
        return result

    grant.addBoth(pass_on)
    try:
        return await maybe_deferred_to_future(relay)
    except (Exception, asyncio.CancelledError):  # Twisted's CancelledError is an Exception
        grant.addCallbacks(give_back, lambda _: None)
        raise


def on_task_cancelled(callback: Callable[[], object]) -> None:
    """Call back if the current asyncio task ends by being cancelled."""
    if is_asyncio_available() and (task := asyncio.current_task()):
        task.add_done_callback(lambda task: task.cancelled() and callback())


class FifoLock:
    """A lock that is granted in order of arrival."""

    def __init__(self) -> None:
        self.is_locked = False
        self._waiters: deque[Deferred[bool]] = deque()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[bool]:
        """Yield True while holding the lock, or False if ``dismiss`` ended the wait without it."""
        if self.is_locked:
            self._waiters.append(Deferred())
            is_holder = await receive(self._waiters[-1], self._leave)
        else:
            self.is_locked = is_holder = True
        try:
            yield is_holder
        finally:
            self._leave(is_holder)

    def dismiss(self, count: int) -> None:
        """End the wait of the first ``count`` waiters, without giving them the lock."""
        for waiter in [self._waiters.popleft() for _ in range(min(count, self.waiting))]:
            waiter.callback(False)

    def _leave(self, is_holder: bool) -> None:
        if is_holder:  # the delay lets the holder's request reach the downloader first
            call_later(0, self._grant_next)

    def _grant_next(self) -> None:
        self.is_locked = bool(self._waiters)
        if self._waiters:
            self._waiters.popleft().callback(True)


class Wakeup:
    """A sleep that can be ended early, for one sleeper at a time."""

    def __init__(self) -> None:
        self._sleeper: Deferred[None] | None = None

    async def sleep(self, seconds: float) -> None:
        sleeper = self._sleeper = Deferred()
        timer = call_later(seconds, self.wake)
        try:
            await maybe_deferred_to_future(sleeper)
        finally:
            timer.cancel()

    def wake(self) -> None:
        sleeper, self._sleeper = self._sleeper, None
        if sleeper and not sleeper.called:
            sleeper.callback(None)
