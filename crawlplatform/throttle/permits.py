"""Takes and returns the permits of all of a crawl's requests, the browser's included."""

import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from weakref import WeakKeyDictionary

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import create_looping_call
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from twisted.internet.defer import DeferredSemaphore

from crawlplatform.cluster.domain_backoff import is_server_failure, next_step, parse_retry_after
from crawlplatform.cluster.rate_limiter import (
    BATCH_SECONDS,
    MAX_WAIT,
    PERMIT_SECONDS,
    Permit,
    PermitRequest,
    RequestResult,
    Wait,
)
from crawlplatform.meta import TASK
from crawlplatform.proxies.pool import Pool, ProxyFaultError
from crawlplatform.request_state import trip_of
from crawlplatform.rules.proxy import Proxy
from crawlplatform.throttle.batching import Teller
from crawlplatform.throttle.domain_slot import GIVE_UP_AFTER, Lane
from crawlplatform.throttle.request_log import log_request
from crawlplatform.throttle.waiting import RequestLostError, lobby_of

CRAWL_DELAY = "_crawl_delay"  # a meta key, from robots.txt
WIDEN_SECONDS = 0.02
MOST_IN_A_BUNCH = 100
SPARE_SECONDS = 0.25
FORGET_LANE_SECONDS = 120


@dataclass(frozen=True)
class Flight:
    permit: Permit
    proxy: Proxy | None
    arrived: float
    asked: float


class Permits:
    def __init__(self, crawler: Crawler) -> None:
        self.pool = Pool(crawler)
        self.flights: dict[Request, Flight] = {}
        self._lobby = lobby_of(crawler)
        self._commons = self._lobby.commons
        self._teller = Teller(self._lobby)
        self._lanes: dict[str, Lane] = defaultdict(Lane)
        # The lobby lets more requests into the downloader than this, so it is kept here.
        self._places = DeferredSemaphore(
            crawler.settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        )
        self._logging = crawler.settings.getbool("CRAWL_REQUEST_LOG")
        self._renewal = create_looping_call(self._keep_house)
        crawler.signals.connect(self._start_renewing, signals.spider_opened)
        crawler.signals.connect(self._stop_renewing, signals.spider_closed)

    async def take(self, request: Request, own_wait: Callable[[], float], room: int = 1) -> Flight:
        """``own_wait`` is asked before each try, for more seconds to wait. It may also raise.

        ``room`` is how many of the domain's requests the caller would let go at once.
        """
        domain, arrived = self._commons.rules.domain_for(request.url), time.monotonic()
        lane = self._lanes[domain]
        boarded = False
        with self._lobby.waiting_for(domain):
            while not boarded:
                async with lane.turn() as leads:
                    if leads:
                        while wait := await self._try(request, domain, arrived, own_wait(), room):
                            await self._sit_out(wait, domain)
                        lane.let_along(len(lane.spare))
                    boarded = leads or (
                        not own_wait() and self._board_spare(request, domain, arrived)
                    )
        lane.lacks_proxy = False
        return self.flights[request]

    def lacks_proxy(self, url: str) -> bool:
        return self._lanes[self._commons.rules.domain_for(url)].lacks_proxy

    async def land(self, request: Request, result: Response | Exception) -> None:
        """Raises ProxyFaultError for a result that counts against neither site nor request."""
        if (flight := self.flights.get(request)) is None:
            return
        now = time.monotonic()
        try:
            with suppress(IgnoreRequest):  # closing with Redis away
                if flight.proxy:
                    await self.pool.judge(request, flight.proxy, result)
        except ProxyFaultError:
            await self.refund(request)
            raise
        lane = self._lanes[flight.permit.domain]
        status = result.status if isinstance(result, Response) else None
        receipt = RequestResult(
            status,
            next_step(flight.permit.backoff, status, _retry_after(result)),
            latency=now - flight.asked,
            waited=max(0.0, flight.asked - flight.arrived),
            arrival_delay=lane.held_up(now - flight.asked),
        )
        lane.note(trouble=is_server_failure(status), now=now)
        if self._logging:
            log_request(request, result, flight.permit.domain, receipt, flight.proxy)
        await self._end(request, partial(self._teller.release, receipt=receipt))

    async def refund(self, request: Request) -> None:
        await self._end(request, self._refund)

    async def _sit_out(self, wait: Wait, domain: str) -> None:
        lane = self._lanes[domain]
        self._lobby.reasons[domain], lane.lacks_proxy = wait.paused_because, wait.proxies_down
        if wait.paused_because and lane.hopeless:
            raise RequestLostError(f"{domain} has failed for over {GIVE_UP_AFTER / 60:g} minutes")
        await lane.nap(wait.seconds)

    async def _refund(self, permit: Permit) -> None:
        await self._lobby.consult(self._commons.ledger.limiter.refund, permit)

    async def _end(self, request: Request, give_back: Callable[[Permit], Awaitable[None]]) -> None:
        if flight := self.flights.pop(request, None):
            with suppress(IgnoreRequest):  # closing with Redis away: the permit will expire
                await give_back(flight.permit)
            self._places.release()
            self._lanes[flight.permit.domain].wake()

    async def _try(
        self, request: Request, domain: str, arrived: float, own: float, room: int
    ) -> Wait | None:
        self._lobby.leave_if_closing()
        if getattr(request.meta.get(TASK), "_withdrawn", False):
            raise IgnoreRequest("its task was cancelled")
        limit = self._commons.rules.limit_of(domain)
        if limit.paused:
            return Wait(MAX_WAIT, "an operator has paused it")
        if own:
            return Wait(min(own, MAX_WAIT))
        if request in self.flights:  # a spider may yield one object again and again
            return Wait(MAX_WAIT)
        if self._board_spare(request, domain, arrived):
            return None
        tier, lane = self.pool.tier_for(request), self._lanes[domain]
        offered = {proxy.id: proxy for proxy in self.pool.offer(request, tier)} if tier else {}
        if tier and not offered:
            return Wait(MAX_WAIT, self.pool.explain(tier), proxies_down=True)
        interval = max(limit.interval, request.meta.get(CRAWL_DELAY, 0))
        if (early := lane.too_soon(interval, time.monotonic())) > BATCH_SECONDS:
            return Wait(min(early, MAX_WAIT))
        caps = tuple((id_, proxy.interval) for id_, proxy in offered.items())
        most = min(room, 1 + lane.waiting, self._places.tokens, MOST_IN_A_BUNCH)
        count = 1 if caps else max(1, most)
        job, id_ = self._commons.job, secrets.token_hex(8)
        ask = PermitRequest(domain, job, id_, interval, limit.concurrency, caps, count)
        wait = await self._ask(request, ask, offered, arrived)
        if wait and wait.proxies_down and tier:
            seconds = WIDEN_SECONDS if self.pool.widen(request, tier) else wait.seconds
            return Wait(seconds, self.pool.explain(tier), proxies_down=True)
        return wait

    def _board_spare(self, request: Request, domain: str, arrived: float) -> bool:
        lane = self._lanes[domain]
        fresh = lane.spare and time.monotonic() - lane.asked_at < SPARE_SECONDS
        is_plain = fresh and not (request.meta.get(CRAWL_DELAY) or self.pool.tier_for(request))
        if not (is_plain and self._places.tokens) or request in self.flights:
            return False
        self._places.acquire()
        self.flights[request] = Flight(lane.spare.pop(), None, arrived, lane.asked_at)
        return True

    async def _ask(
        self, request: Request, ask: PermitRequest, offered: dict[str, Proxy], arrived: float
    ) -> Wait | None:
        await maybe_deferred_to_future(self._places.acquire())
        try:
            self._lobby.leave_if_closing()
            lane = self._lanes[ask.domain]
            answer = await self._next_permit(lane, ask)
            if isinstance(answer, Wait):
                return answer
            proxy = self.pool.adopt(request, offered[answer.proxy]) if offered else None
            trip_of(request).proxy_in_doubt = answer.proxy_failed_recently
            self.flights[request] = Flight(answer, proxy, arrived, lane.asked_at)
            return None
        finally:
            if request not in self.flights:
                self._places.release()

    async def _next_permit(self, lane: Lane, ask: PermitRequest) -> Permit | Wait:
        while lane.spare:  # too old, or of no use to this request
            await self._refund(lane.spare.pop())
        lane.asked_at = time.monotonic()
        if isinstance(answer := await self._teller.acquire(ask), Permit):
            lane.spare = answer.batch()[1:]
            lane.expect(ask.interval, time.monotonic() + answer.next_in)
        return answer

    def _start_renewing(self) -> None:
        self._renewal.start(PERMIT_SECONDS / 4, now=False)

    def _stop_renewing(self) -> None:
        if self._renewal.running:
            self._renewal.stop()

    def _keep_house(self) -> None:
        deferred_from_coro(self._renew())
        self._forget_idle_lanes()

    def _forget_idle_lanes(self) -> None:
        """A broad crawl has any number."""
        flying = {flight.permit.domain for flight in self.flights.values()}
        long_ago = time.monotonic() - FORGET_LANE_SECONDS
        for domain, lane in list(self._lanes.items()):
            if lane.is_idle and lane.asked_at < long_ago and domain not in flying:
                del self._lanes[domain]

    async def _renew(self) -> None:
        if self.flights and not self._lobby.outage:
            with suppress(IgnoreRequest):
                permits = [flight.permit for flight in self.flights.values()]
                await self._lobby.consult(self._commons.ledger.limiter.renew, permits)


def _retry_after(result: Response | Exception) -> float | None:
    if not isinstance(result, Response) or not (value := result.headers.get("Retry-After")):
        return None
    date = (result.headers.get("Date") or b"").decode("latin-1")
    return parse_retry_after(value.decode("latin-1"), date=date, now=datetime.now(UTC))


_by_crawler: WeakKeyDictionary[Crawler, Permits] = WeakKeyDictionary()


def permits_of(crawler: Crawler) -> Permits:
    if crawler not in _by_crawler:
        _by_crawler[crawler] = Permits(crawler)
    return _by_crawler[crawler]
