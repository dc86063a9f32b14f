"""Sends a worker's results and leases more requests, in batches and outside the reactor.

The order makes a crash harmless. First the items go to the scheduler. Then one atomic step in Redis
adds the request's children and acknowledges the request. A callback that yields very many requests
sends most of them earlier, so that they are fetched meanwhile.
"""

import secrets
import threading
from collections import Counter
from contextlib import suppress

from scrapy.utils.asyncio import run_in_thread

from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.cluster import frontier
from crawlplatform.cluster.frontier import (
    START,
    Frontier,
    FrontierEntry,
    FrontierExchange,
    FrontierReply,
)
from crawlplatform.context import CrawlContext
from crawlplatform.errors import ConflictError, UnavailableError
from crawlplatform.meta import BUDGET_STAT
from crawlplatform.protocol import WorkUnit
from crawlplatform.workers.leased_request import LeasedRequest, in_batches

MAX_BUSY = 2000
MAX_HELD = 10_000  # including requests whose domain is stuck
MAX_LEASES_PER_EXCHANGE = 1000
MAX_ADDED_PER_EXCHANGE = 5000
MAX_PREFETCH = 500
MIN_EARLY_CHILDREN = 1000  # a callback's requests are sent before it ends once this many wait


class FrontierSync:
    def __init__(
        self,
        scheduler: SchedulerClient,
        shared: Frontier,
        context: CrawlContext,
        *,
        per_domain: int,
    ) -> None:
        self.held: dict[str, LeasedRequest] = {}
        self.orphans: list[FrontierEntry] = []
        """New requests with no leased parent, such as those from a signal handler."""
        self.losses: list[WorkUnit] = []
        self._scheduler, self._frontier = scheduler, shared
        self._waiting, self._backend = context.waiting, context.backend
        self._per_domain, self._stats = per_domain, context.crawler.stats
        self._worker_id, self._exchanges = secrets.token_hex(4), 0
        self._closed = threading.Event()
        # A thread renews the leases, so that a slow callback is not mistaken for a dead worker.
        threading.Thread(target=self._renew_leases, name="leases", daemon=True).start()

    @property
    def has_results(self) -> bool:
        return bool(self.orphans or self.losses or self._sendable())

    @property
    def is_running_low(self) -> bool:
        """Whether a domain that is making progress has few leased requests left."""
        left = Counter(leased.domain for leased in self.held.values() if not leased.finished)
        return not left or any(
            left[leased.domain] < self._per_domain // 2 for leased in self._sendable()
        )

    async def exchange(self, *, taking: bool) -> FrontierReply | None:
        """Return None if Redis has lost the frontier."""
        sendable = self._sendable()
        finished = [leased for leased in sendable if leased.finished]
        message = FrontierExchange(add=self.orphans, done=[leased.lease.id for leased in finished])
        message.budget = str(self._stats.get_value(BUDGET_STAT, ""))
        units, self.orphans, self.losses = self.losses, [], []
        for leased in sendable:
            if leased.finished or leased.lease.id == START:
                units += leased.take_units()
            message.add += leased.take_children()
            if leased.parts_sent or not leased.finished:
                leased.parts_sent += 1
                message.batches[leased.lease.id] = (leased.run, leased.parts_sent)
        for batch in in_batches(units):
            await run_in_thread(self._scheduler.send_units, batch)
        if taking:
            self._ask_for_more(message, finished)
        self._exchanges += 1
        message.turn = (self._worker_id, self._exchanges)
        reply = await self._backend.call(self._frontier.exchange, message)
        if reply and reply.lost_data:
            self._worker_id, self._exchanges = secrets.token_hex(4), 0
        for leased in finished:
            del self.held[leased.lease.id]
        return reply

    async def close(self) -> None:
        """Send the last results, and give back unfinished requests without counting a crash."""
        try:
            with suppress(ConflictError):  # the attempt was replaced, so its results are refused
                await self.exchange(taking=False)
            await self._backend.call(
                self._frontier.exchange, FrontierExchange(give_back=list(self.held))
            )
        finally:
            self._closed.set()

    def _sendable(self) -> list[LeasedRequest]:
        """Return finished requests and those whose output goes in parts, up to a limit."""
        found, children = [], 0
        for leased in self.held.values():
            is_starting = leased.lease.id == START and (leased.children or leased.items)
            flowing = is_starting or len(leased.children) >= MIN_EARLY_CHILDREN
            if (leased.finished or flowing) and children < MAX_ADDED_PER_EXCHANGE:
                found.append(leased)
                children += len(leased.children)
        return found

    def _ask_for_more(self, message: FrontierExchange, finished: list[LeasedRequest]) -> None:
        leaving = {START, *(leased.lease.id for leased in finished)}
        held = [leased for id_, leased in self.held.items() if id_ not in leaving]
        busy = [leased for leased in held if not self._waiting.is_stuck(leased.domain)]
        # A request that is suspected of crashing workers runs by itself, unless its domain is
        # stuck.
        if any(leased.is_suspect for leased in busy):
            return
        suspected = {leased.domain: self._per_domain for leased in held if leased.is_suspect}
        message.idle, message.has_suspect = not busy, bool(suspected)
        message.want = min(MAX_LEASES_PER_EXCHANGE, MAX_BUSY - len(busy), MAX_HELD - len(held))
        message.per_domain = self._per_domain
        # More requests are leased for a fast domain, so that exchanges can be few and large.
        counts, quick = (
            Counter(leased.domain for leased in held),
            Counter(w.domain for w in finished),
        )
        counts.subtract({domain: min(2 * done, MAX_PREFETCH) for domain, done in quick.items()})
        message.held = dict(counts) | suspected

    def _renew_leases(self) -> None:
        while not self._closed.wait(frontier.LEASE_SECONDS / 5):
            with suppress(UnavailableError):
                self._frontier.exchange(FrontierExchange(renew=list(self.held.copy())))
