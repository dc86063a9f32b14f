"""Lets a request go to a site only with a permit from the domain's limit.

It is the last downloader middleware, so it counts retries, redirects and robots.txt, and does not
count what a cache answers.
"""

import secrets
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import create_looping_call
from scrapy.utils.defer import deferred_from_coro, maybe_deferred_to_future
from scrapy.utils.httpobj import urlparse_cached
from twisted.internet.defer import DeferredSemaphore

from crawlplatform.cluster.backoff import is_trouble, parse_retry_after, react
from crawlplatform.cluster.ledger import LONGEST_WAIT, PERMIT_SECONDS, Ask, Permit, Receipt, Wait
from crawlplatform.middlewares.lane import GIVE_UP_AFTER, Lane
from crawlplatform.middlewares.lobby import RequestLostError, lobby_of
from crawlplatform.middlewares.request_log import log_request

CRAWL_DELAY = "_crawl_delay"  # a meta key, from robots.txt


@dataclass(frozen=True)
class Flight:
    permit: Permit
    arrived: float
    asked: float


class Throttle:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._lobby = lobby_of(crawler)
        self._commons = self._lobby.commons
        self._lanes: dict[str, Lane] = defaultdict(Lane)
        self._flights: dict[Request, Flight] = {}
        # The lobby lets more requests into the downloader than this, so it is kept here.
        self._places = DeferredSemaphore(
            crawler.settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        )
        self._logging = crawler.settings.getbool("CRAWL_REQUEST_LOG")
        self._renewal = create_looping_call(self._renew_soon)
        crawler.signals.connect(self._start_renewing, signals.spider_opened)
        crawler.signals.connect(self._stop_renewing, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        if not urlparse_cached(request).hostname:  # data: or file:
            return
        domain, arrived = self._commons.rules.domain_for(request.url), time.monotonic()
        lane = self._lanes[domain]
        with self._lobby.waiting_for(domain):
            async with lane.turn():
                while wait := await self._try(request, domain, arrived):
                    self._lobby.reasons[domain] = wait.paused_because
                    if wait.paused_because and lane.hopeless:
                        minutes = GIVE_UP_AFTER / 60
                        raise RequestLostError(f"{domain} has failed for over {minutes:g} minutes")
                    await lane.nap(wait.seconds)

    async def process_response(self, request: Request, response: Response) -> Response:
        await self._land(request, response)
        return response

    async def process_exception(self, request: Request, exception: Exception) -> None:
        await self._land(request, exception)

    async def _try(self, request: Request, domain: str, arrived: float) -> Wait | None:
        self._lobby.leave_if_closing()
        limit = self._commons.rules.limit_of(domain)
        if limit.paused:
            return Wait(LONGEST_WAIT, "an operator has paused it")
        if seconds := self._wait_for_slot(request):
            return Wait(min(seconds, LONGEST_WAIT))
        interval = max(limit.interval, request.meta.get(CRAWL_DELAY, 0))
        ask = Ask(domain, self._commons.job, secrets.token_hex(8), interval, limit.concurrency)
        await maybe_deferred_to_future(self._places.acquire())
        try:
            self._lobby.leave_if_closing()
            asked = time.monotonic()
            answer = await self._lobby.consult(self._commons.ledger.acquire, ask)
            if isinstance(answer, Wait):
                return answer
            self._flights[request] = Flight(answer, arrived, asked)
            return None
        finally:
            if request not in self._flights:
                self._places.release()

    def _wait_for_slot(self, request: Request) -> float:
        """Keep the project's own delay and concurrency, AutoThrottle's included, before asking.

        Otherwise the request would queue again in Scrapy's slot, where permits age and bunch.
        """
        _, slot = self._crawler.engine.downloader._get_slot(request)
        slot.jitter = 0
        if len(slot.active) >= slot.concurrency:
            return 0.1
        return max(0, slot.lastseen + slot.delay - time.monotonic())

    async def _land(self, request: Request, result: Response | Exception) -> None:
        if (flight := self._flights.pop(request, None)) is None:
            return
        lane, now = self._lanes[flight.permit.domain], time.monotonic()
        status = result.status if isinstance(result, Response) else None
        receipt = Receipt(
            status,
            react(flight.permit.health, status, _retry_after(result)),
            latency=now - flight.asked,
            waited=flight.asked - flight.arrived,
            held_up=lane.held_up(now - flight.asked),
        )
        lane.note(trouble=is_trouble(status), now=now)
        if self._logging:
            log_request(request, result, flight.permit.domain, receipt)
        with suppress(IgnoreRequest):  # closing with Redis away: the permit will expire
            await self._lobby.consult(self._commons.ledger.release, flight.permit, receipt)
        self._places.release()
        lane.wake()

    def _start_renewing(self) -> None:
        self._renewal.start(PERMIT_SECONDS / 4, now=False)

    def _stop_renewing(self) -> None:
        if self._renewal.running:
            self._renewal.stop()

    def _renew_soon(self) -> None:
        deferred_from_coro(self._renew())

    async def _renew(self) -> None:
        if self._flights and not self._lobby.outage:
            with suppress(IgnoreRequest):
                permits = [flight.permit for flight in self._flights.values()]
                await self._lobby.consult(self._commons.ledger.renew, permits)


def _retry_after(result: Response | Exception) -> float | None:
    if not isinstance(result, Response) or not (value := result.headers.get("Retry-After")):
        return None
    date = (result.headers.get("Date") or b"").decode("latin-1")
    return parse_retry_after(value.decode("latin-1"), date=date, now=datetime.now(UTC))
