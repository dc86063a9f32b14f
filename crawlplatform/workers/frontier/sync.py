"""Carries a worker's results out and new leases in, in batches, off the reactor.

The order is what makes a kill harmless: first the items go to the scheduler, and then one step in
Redis adds the children and acknowledges the request.
"""

import secrets
import threading
from collections import Counter
from contextlib import suppress

from scrapy.utils.asyncio import run_in_thread

from crawlplatform.attempt.scheduler_client import Link
from crawlplatform.cluster import frontier
from crawlplatform.cluster.frontier import (
    START,
    Frontier,
    FrontierEntry,
    FrontierExchange,
    FrontierReply,
)
from crawlplatform.errors import UnavailableError
from crawlplatform.protocol import WorkUnit
from crawlplatform.throttle.waiting import Lobby
from crawlplatform.workers.leased_request import Work, in_batches

MOST_BUSY = 2000
MOST_HELD = 10_000  # with those whose domain is stuck
MOST_AT_A_TIME = 1000
MOST_ADDED_AT_A_TIME = 5000
MOST_AHEAD = 500


class Courier:
    def __init__(self, link: Link, shared: Frontier, lobby: Lobby, *, per_domain: int) -> None:
        self.held: dict[str, Work] = {}
        self.strays: list[FrontierEntry] = []
        """Requests that no leased one led to, such as a signal handler's."""
        self.losses: list[WorkUnit] = []
        self._link, self._frontier, self._lobby = link, shared, lobby
        self._per_domain = per_domain
        self._name, self._turns = secrets.token_hex(4), 0
        self._closed = threading.Event()
        # From a thread, so that a slow callback is not taken for a dead worker.
        threading.Thread(target=self._keep_leases, name="leases", daemon=True).start()

    @property
    def has_news(self) -> bool:
        return bool(self.strays or self.losses or self._sendable())

    @property
    def is_running_low(self) -> bool:
        """Whether a domain that has made progress has little left to get on with."""
        left = Counter(work.domain for work in self.held.values() if not work.finished)
        return not left or any(
            left[work.domain] < self._per_domain // 2 for work in self._sendable()
        )

    async def exchange(self, *, taking: bool) -> FrontierReply | None:
        """None if Redis has lost the frontier."""
        sendable = self._sendable()
        finished = [work for work in sendable if work.finished]
        message = FrontierExchange(add=self.strays, done=[work.lease.id for work in finished])
        units, self.strays, self.losses = self.losses, [], []
        for work in sendable:
            units += work.take_units()
            message.add += work.take_children()
            if work.lease.id == START:
                work.parts_sent += 1
                message.seeding = (work.run, work.parts_sent)
        for batch in in_batches(units):
            await run_in_thread(self._link.send_units, batch)
        if taking:
            self._ask_for_more(message, finished)
        self._turns += 1
        message.turn = (self._name, self._turns)
        reply = await self._lobby.consult(self._frontier.exchange, message)
        if reply and reply.forgot:
            self._name, self._turns = secrets.token_hex(4), 0
        for work in finished:
            del self.held[work.lease.id]
        return reply

    async def close(self) -> None:
        """Give back what is not done, at no blame."""
        try:
            await self.exchange(taking=False)
            await self._lobby.consult(
                self._frontier.exchange, FrontierExchange(give_back=list(self.held))
            )
        finally:
            self._closed.set()

    def _sendable(self) -> list[Work]:
        """Finished work, up to a bound, and start(), which may be too much to hold to its end."""
        found, children = [], 0
        for work in self.held.values():
            flowing = work.lease.id == START and (work.children or work.items)
            if (work.finished or flowing) and children < MOST_ADDED_AT_A_TIME:
                found.append(work)
                children += len(work.children)
        return found

    def _ask_for_more(self, message: FrontierExchange, finished: list[Work]) -> None:
        leaving = {START, *(work.lease.id for work in finished)}
        held = [work for id_, work in self.held.items() if id_ not in leaving]
        busy = [work for work in held if not self._lobby.is_stuck(work.domain)]
        # A suspect is done alone, but one that waits for its domain holds up no other.
        if any(work.is_suspect for work in busy):
            return
        suspected = {work.domain: self._per_domain for work in held if work.is_suspect}
        message.idle, message.has_suspect = not busy, bool(suspected)
        message.want = min(MOST_AT_A_TIME, MOST_BUSY - len(busy), MOST_HELD - len(held))
        message.per_domain = self._per_domain
        # A domain that is quick is leased further ahead, so that exchanges can be few and large.
        counts, quick = Counter(work.domain for work in held), Counter(w.domain for w in finished)
        counts.subtract({domain: min(2 * done, MOST_AHEAD) for domain, done in quick.items()})
        message.held = dict(counts) | suspected

    def _keep_leases(self) -> None:
        while not self._closed.wait(frontier.LEASE_SECONDS / 5):
            with suppress(UnavailableError):
                self._frontier.exchange(FrontierExchange(renew=list(self.held.copy())))
