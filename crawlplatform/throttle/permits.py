"""Makes each request wait for a permit from its domain's rate limit, the browser's included.

A domain's requests queue on its slot's lock. The holder asks the limiter, and sleeps until it gets
a permit. If it gets a batch, the next requests leave the queue with the spare permits.
"""

import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response
from scrapy.utils.asyncio import call_later, create_looping_call
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import DeferredSemaphore

from crawlplatform.cluster.async_backend import AsyncBackend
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
from crawlplatform.exceptions import ClosedFirstError, ProxyFaultError, RequestLostError
from crawlplatform.meta import CRAWL_DELAY
from crawlplatform.proxies.pool import ProxyPool
from crawlplatform.request_state import state_of
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.rules.proxy import Proxy
from crawlplatform.task import task_of
from crawlplatform.throttle.batching import LimiterBatcher
from crawlplatform.throttle.domain_slot import GIVE_UP_SECONDS, DomainSlot
from crawlplatform.throttle.request_log import log_request
from crawlplatform.throttle.sending import Sending, SendReporter
from crawlplatform.throttle.waiting import WaitingRequests
from crawlplatform.waits import receive

OTHER_PROXIES_SECONDS = 0.02  # the wait before asking again with another set of proxies
MAX_BATCH = 100
SPARE_PERMIT_SECONDS = 0.25
IDLE_SLOT_SECONDS = 120
WATCH_PROXIES_SECONDS = 0.5


@dataclass(frozen=True)
class InFlight:
    permit: Permit
    proxy: Proxy | None
    queued_at: float
    asked_at: float
    sending: Sending


class Permits:
    def __init__(
        self,
        crawler: Crawler,
        config: CrawlConfig,
        backend: AsyncBackend,
        waiting: WaitingRequests,
        proxies: ProxyPool,
    ) -> None:
        self.in_flight: dict[Request, InFlight] = {}
        self._config, self._backend = config, backend
        self._waiting, self._proxies = waiting, proxies
        self._limiter, self._reporter = LimiterBatcher(backend), SendReporter(backend)
        self._slots: dict[str, DomainSlot] = defaultdict(DomainSlot)
        # WaitingRequests raises the engine's concurrency, so the real limit is enforced here.
        self._concurrency = DeferredSemaphore(
            crawler.settings.getint("CONCURRENT_REQUESTS") or sys.maxsize
        )
        waiting.is_saturated = lambda: bool(self._concurrency.waiting)
        self._is_logging = crawler.settings.getbool("CRAWL_REQUEST_LOG")
        self._maintenance = create_looping_call(self._maintain)
        self._proxy_watch = create_looping_call(self._watch_proxies)
        crawler.signals.connect(self._start_maintenance, signals.spider_opened)
        crawler.signals.connect(self._stop_maintenance, signals.spider_closed)

    async def acquire(
        self, request: Request, extra_wait: Callable[[], float], max_batch: int = 1
    ) -> InFlight:
        """Return when the request may be sent. The caller must then ``release`` or ``refund``.

        ``extra_wait`` is called before each try. It returns more seconds to wait, or raises.
        ``max_batch`` is how many of the domain's requests the caller could send at once.
        """
        domain, queued_at = self._config.rules.domain_for(request.url), time.monotonic()
        slot = self._slots[domain]
        has_permit = False
        with self._waiting.waiting_for(domain):
            while not has_permit:
                async with slot.lock.hold() as is_holder:
                    if not is_holder:
                        has_permit = not extra_wait() and self._use_spare(request, slot, queued_at)
                        continue
                    while wait := await self._try(
                        request, domain, queued_at, extra_wait(), max_batch
                    ):
                        await self._sleep(wait, domain)
                    slot.lock.dismiss(len(slot.spare_permits))
                    has_permit = True
        slot.lacks_proxy = False
        return self.in_flight[request]

    async def release(self, request: Request, outcome: Response | Exception) -> None:
        """Report a request's outcome. Raise ProxyFaultError if the proxy was to blame for it."""
        if (sent := self.in_flight.get(request)) is None:
            return
        now = time.monotonic()
        try:
            with suppress(ClosedFirstError):  # closing while Redis is down
                if sent.proxy:
                    await self._proxies.record_outcome(request, sent.proxy, outcome)
        except ProxyFaultError:
            await self.refund(request)
            raise
        slot = self._slots[sent.permit.domain]
        status = outcome.status if isinstance(outcome, Response) else None
        sent_after, answered_after = sent.sending.end()
        result = RequestResult(
            status,
            next_step(sent.permit.backoff, status, _retry_after(outcome)),
            latency=now - sent.asked_at,
            waited=max(0.0, sent.asked_at - sent.queued_at),
            arrival_delay=sent_after + slot.estimate_arrival_delay(answered_after),
        )
        slot.record_result(failed=is_server_failure(status), now=now)
        if self._is_logging:
            log_request(request, outcome, sent.permit.domain, result, sent.proxy)
        await self._end(request, partial(self._limiter.release, result=result))

    async def refund(self, request: Request) -> None:
        """Give back the permit of a request whose outcome says nothing about the site."""
        await self._end(request, self._limiter.refund)

    def forget_proxy(self, request: Request) -> None:
        self.in_flight[request] = replace(self.in_flight[request], proxy=None)
        state_of(request).proxy = ""

    def lacks_proxy(self, url: str) -> bool:
        return self._slots[self._config.rules.domain_for(url)].lacks_proxy

    async def _try(
        self, request: Request, domain: str, queued_at: float, extra_wait: float, max_batch: int
    ) -> Wait | None:
        """Try once for a permit. Return None on success, or else how long to wait."""
        self._waiting.check_open(request)
        if (task := task_of(request)) and task.is_cancelled:
            raise IgnoreRequest("its task was cancelled")
        limit, slot = self._config.rules.limit_of(domain), self._slots[domain]
        if limit.paused:
            return Wait(MAX_WAIT, "an operator has paused it")
        if extra_wait:
            return Wait(min(extra_wait, MAX_WAIT))
        if request in self.in_flight:  # a spider may send one Request object many times
            return Wait(MAX_WAIT)
        if self._use_spare(request, slot, queued_at):
            return None
        tier = self._proxies.tier_for(request)
        offered = {each.id: each for each in self._proxies.offer(request, tier)} if tier else {}
        if tier and not offered:
            return Wait(MAX_WAIT, self._proxies.explain(tier), proxies_down=True)
        interval = max(limit.interval, request.meta.get(CRAWL_DELAY, 0))
        if (early := slot.seconds_to_next_permit(interval, time.monotonic())) > BATCH_SECONDS:
            return Wait(min(early, MAX_WAIT))
        batch = min(max_batch, 1 + slot.lock.waiting, self._concurrency.tokens, MAX_BATCH)
        wanted = PermitRequest(
            domain,
            self._config.job,
            secrets.token_hex(8),
            interval,
            limit.concurrency,
            proxies=tuple((id_, proxy.interval) for id_, proxy in offered.items()),
            count=1 if offered else max(1, batch),
        )
        wait = await self._ask_limiter(request, wanted, offered, queued_at)
        if wait and wait.proxies_down and tier:
            has_others = self._proxies.widen_offer(request, tier)
            seconds = OTHER_PROXIES_SECONDS if has_others else wait.seconds
            return Wait(seconds, self._proxies.explain(tier), proxies_down=True)
        return wait

    def _use_spare(self, request: Request, slot: DomainSlot, queued_at: float) -> bool:
        if not slot.spare_permits or time.monotonic() - slot.asked_at >= SPARE_PERMIT_SECONDS:
            return False
        needs_own_permit = request.meta.get(CRAWL_DELAY) or self._proxies.tier_for(request)
        if needs_own_permit or not self._concurrency.tokens or request in self.in_flight:
            return False
        self._concurrency.acquire()
        self._start(request, slot.spare_permits.pop(), None, queued_at)
        return True

    async def _ask_limiter(
        self, request: Request, wanted: PermitRequest, offered: dict[str, Proxy], queued_at: float
    ) -> Wait | None:
        await receive(self._concurrency.acquire(), DeferredSemaphore.release)
        try:
            self._waiting.check_open(request)
            slot = self._slots[wanted.domain]
            await self._limiter.refund_all(slot.spare_permits)  # they do not suit this request
            slot.asked_at = time.monotonic()
            if isinstance(answer := await self._limiter.acquire(wanted), Wait):
                return answer
            spares = slot.spare_permits = answer.batch()[1:]
            if spares:  # other jobs may need those that this one does not use
                call_later(SPARE_PERMIT_SECONDS, self._refund_unused, spares)
            slot.expect_next_permit(wanted.interval, time.monotonic() + answer.next_in)
            proxy = self._proxies.assign(request, offered[answer.proxy]) if offered else None
            state_of(request).proxy_failed_recently = answer.proxy_failed_recently
            self._start(request, answer, proxy, queued_at)
            return None
        finally:
            if request not in self.in_flight:
                self._concurrency.release()

    def _start(
        self, request: Request, permit: Permit, proxy: Proxy | None, queued_at: float
    ) -> None:
        asked_at = self._slots[permit.domain].asked_at
        sending = Sending(self._backend, self._reporter, permit, asked_at)
        self.in_flight[request] = InFlight(permit, proxy, queued_at, asked_at, sending)
        if proxy and not self._proxy_watch.running:
            self._proxy_watch.start(WATCH_PROXIES_SECONDS, now=False)

    def _refund_unused(self, spares: list[Permit]) -> None:
        if spares:
            deferred_from_coro(self._limiter.refund_all(spares))

    async def _sleep(self, wait: Wait, domain: str) -> None:
        slot = self._slots[domain]
        self._waiting.reasons[domain], slot.lacks_proxy = wait.paused_because, wait.proxies_down
        if wait.paused_because and slot.is_dead:
            raise RequestLostError(f"{domain} has failed for over {GIVE_UP_SECONDS / 60:g} minutes")
        await slot.wakeup.sleep(wait.seconds)

    async def _end(self, request: Request, give_back: Callable[[Permit], Awaitable[None]]) -> None:
        if sent := self.in_flight.pop(request, None):
            try:
                with suppress(ClosedFirstError):  # closing while Redis is down: the permit expires
                    await give_back(sent.permit)
            finally:
                self._concurrency.release()
                self._slots[sent.permit.domain].wakeup.wake()

    def _start_maintenance(self) -> None:
        self._maintenance.start(PERMIT_SECONDS / 4, now=False)

    def _stop_maintenance(self) -> None:
        for loop in (self._maintenance, self._proxy_watch):
            if loop.running:
                loop.stop()

    def _watch_proxies(self) -> None:
        for sent in list(self.in_flight.values()):
            if sent.proxy:
                self._proxies.watch(sent.proxy, sent.asked_at)

    def _maintain(self) -> None:
        """Renew the permits in flight, and drop idle slots, of which a broad crawl has many."""
        deferred_from_coro(self._renew())
        busy = {sent.permit.domain for sent in self.in_flight.values()}
        long_ago = time.monotonic() - IDLE_SLOT_SECONDS
        for domain, slot in list(self._slots.items()):
            if slot.is_idle and slot.asked_at < long_ago and domain not in busy:
                del self._slots[domain]

    async def _renew(self) -> None:
        if self.in_flight and not self._backend.outage:
            with suppress(ClosedFirstError):
                permits = [sent.permit for sent in self.in_flight.values()]
                await self._backend.call(self._backend.limiter.renew, permits)


def _retry_after(outcome: Response | Exception) -> float | None:
    if not isinstance(outcome, Response) or not (value := outcome.headers.get("Retry-After")):
        return None
    date = (outcome.headers.get("Date") or b"").decode("latin-1")
    return parse_retry_after(value.decode("latin-1"), date=date, now=datetime.now(UTC))
