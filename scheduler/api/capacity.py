"""Limits how many calls of one kind are open, and how many of those run at once.

A call runs only while it has a turn. It gives its turn up whenever it waits for its caller or for
a job, so a call that is waiting holds no thread and no connection to the database.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import anyio

from crawlplatform.errors import BusyError
from scheduler.store.workloads import Workload

logger = logging.getLogger(__name__)

# All tokens together get this many times the limits of one, so one token can never take everything.
SHARES = 2
# A caller that sends or reads more slowly than this falls behind, as one that has stopped does.
MIN_BYTES_A_SECOND = 1024
# A caller that is this far behind loses its place to a call that would otherwise be refused.
STALLED_AFTER_SECONDS = 10
RETRY_AFTER_SECONDS = 2
WARN_EVERY_SECONDS = 60
# With more open calls than this, a pool's calls let those of more urgent pools finish first.
CROWD = 32
MAX_GIVE_WAY_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    """The limits on one token's calls of one kind."""

    name: str
    open: int
    running: int
    max_wait: float | None = 20
    """How many seconds a call may wait for its first turn."""
    workload: Workload = Workload.USERS


@dataclass
class Share:
    """The open calls of one token."""

    turns: asyncio.Semaphore
    calls: set["Call"] = field(default_factory=set)


class Pool:
    """The open calls of one kind. Only the event loop's thread may use it."""

    def __init__(self, limits: Limits, gives_way_to: Sequence["Pool"] = ()) -> None:
        self.limits, self._gives_way_to = limits, gives_way_to
        self._is_empty = asyncio.Event()
        self._is_empty.set()
        self._turns = asyncio.Semaphore(SHARES * limits.running)
        self._calls: set[Call] = set()
        self._stalled: set[Call] = set()
        self._shares: dict[str, Share] = {}
        self._warned_at = -math.inf

    @asynccontextmanager
    async def admit(self, token: str) -> AsyncIterator["Call"]:
        """Open a call and wait for its first turn, or raise BusyError."""
        limits = self.limits
        share = self._shares.get(token) or Share(asyncio.Semaphore(limits.running))
        self._make_room(share.calls, limits.open, "for one token")
        self._make_room(self._calls, SHARES * limits.open, "for all tokens")
        call = Call((share.turns, self._turns), self._stalled, self._give_way)
        with self._holding_place(token, share, call):
            with anyio.move_on_after(limits.max_wait) as waiting:
                await call.take_turn()
            if waiting.cancelled_caught:
                raise self._refusal(
                    f"this call has waited for the limit of {limits.max_wait:g} s "
                    f"behind other {limits.name}"
                )
            # A call that never waits, such as a 401, would otherwise end before the next one asks
            # for its turn, and a crowd of them would all run in one pass of the event loop.
            await asyncio.sleep(0)
            yield call

    async def _give_way(self) -> None:
        """Keep a crowd off the interpreter, which its threads would share equally with the rest."""
        if len(self._calls) > CROWD:
            with anyio.move_on_after(MAX_GIVE_WAY_SECONDS):
                while busy := [each for each in self._gives_way_to if each._calls]:
                    await busy[0]._is_empty.wait()

    def _make_room(self, calls: set["Call"], limit: int, whose: str) -> None:
        if len(calls) < limit:
            return
        if not (stalled := calls & self._stalled):
            name = self.limits.name
            raise self._refusal(f"the limit of {limit:,} open {name} {whose} is reached")
        min(stalled, key=lambda call: call.behind_since).drop()

    @contextmanager
    def _holding_place(self, token: str, share: Share, call: "Call") -> Iterator[None]:
        self._shares[token] = share
        share.calls.add(call)
        self._calls.add(call)
        self._is_empty.clear()
        try:
            yield
        finally:
            call.end_turn()
            self._calls.remove(call)
            share.calls.remove(call)
            if not self._calls:
                self._is_empty.set()
            if not share.calls:
                del self._shares[token]

    def _refusal(self, cause: str) -> BusyError:
        if time.monotonic() - self._warned_at >= WARN_EVERY_SECONDS:
            self._warned_at = time.monotonic()
            logger.warning("Refusing calls: %s", cause)
        message = f"the scheduler is busy: {cause}; try again shortly"
        return BusyError(message, retry_after=RETRY_AFTER_SECONDS)


class Call:
    """An open call. It queues first among its token's calls, so that tokens take turns."""

    def __init__(
        self,
        queues: Sequence[asyncio.Semaphore],
        stalled: set["Call"],
        give_way: Callable[[], Awaitable[None]],
    ) -> None:
        self.behind_since = 0.0
        """While the call waits for its caller, the time from which the caller counts as behind."""
        self._queues, self._stalled, self._give_way = queues, stalled, give_way
        self._held: list[asyncio.Semaphore] = []
        self._seconds_behind = 0.0
        self._give_up: Callable[[], None] = lambda: None

    async def take_turn(self) -> None:
        if missing := self._queues[len(self._held) :]:
            for queue in missing:
                await queue.acquire()
                self._held.append(queue)
            await self._give_way()

    def end_turn(self) -> None:
        while self._held:
            self._held.pop().release()

    @asynccontextmanager
    async def idle(self) -> AsyncIterator[None]:
        """If the block has to wait, let other calls run, and queue for a new turn afterwards."""
        had_turn = bool(self._held)
        once_suspended = asyncio.get_running_loop().call_soon(self.end_turn)
        try:
            yield
        finally:
            once_suspended.cancel()
        if had_turn:
            await self.take_turn()

    @contextmanager
    def waiting_for_caller(self, max_seconds: float, give_up: Callable[[], None]) -> Iterator[None]:
        """Call ``give_up`` if the caller falls ``max_seconds`` behind, or loses its place."""
        loop = asyncio.get_running_loop()
        self._give_up, self.behind_since = give_up, loop.time() - self._seconds_behind
        timers = (
            loop.call_at(self.behind_since + STALLED_AFTER_SECONDS, self._stalled.add, self),
            loop.call_at(self.behind_since + max_seconds, self.drop),
        )
        try:
            yield
        finally:
            for timer in timers:
                timer.cancel()
            self._stalled.discard(self)
            self._seconds_behind = loop.time() - self.behind_since

    def count_transferred(self, size: int) -> None:
        self._seconds_behind = max(0, self._seconds_behind - size / MIN_BYTES_A_SECOND)

    def drop(self) -> None:
        self._stalled.discard(self)  # its place is given to only one other call
        self._give_up()
