"""Checks proxies during a crawl, and aborts the requests of one that has gone silent.

A silent proxy and a slow site look the same to a request. So when requests have waited a moment and
nothing has come from their proxy, the proxy is checked by itself. If it answers, they wait on.
"""

import logging
import time
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from scrapy.utils.asyncio import sleep
from scrapy.utils.defer import deferred_from_coro

from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.health import proxy_health
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.proxies.checks import check_response
from crawlplatform.proxies.link import Link
from crawlplatform.rules.proxy import Proxy
from crawlplatform.rules.proxy_faults import SILENT

logger = logging.getLogger(__name__)

QUIET_SECONDS = 1.5
RECHECK_SECONDS = 10
POLL_SECONDS = 0.02
MAX_CONCURRENT_CHECKS = 32


class ProxyMonitor:
    def __init__(self, backend: AsyncBackend) -> None:
        self._backend = backend
        self.last_fault = ""
        # Scrapy's own few threads call Redis, and slow checks would hold them all.
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_CHECKS, "proxy-check")
        self._checks: dict[str, Future[str]] = {}
        self._next_check_at: dict[Link, float] = {}

    async def check(self, proxy: Proxy) -> str:
        """Return the proxy's fault, or "". Callers that ask at the same time share one check."""
        check = self._checks.get(proxy.id)
        if check is None or check.done():
            check = self._checks[proxy.id] = self._threads.submit(check_response, proxy)
        while not check.done():  # a project may run a reactor that cannot await a Future
            await sleep(POLL_SECONDS)
        return check.result()

    async def record_fault(self, proxy: Proxy, fault: str) -> None:
        self.last_fault = f"{proxy}: {fault}"
        logger.info("The proxy %s has failed: %s", proxy, fault)
        await self._backend.record_health(proxy_health(proxy.id, fault))

    def watch(self, link: Link, waiting_since: float, alternatives: list[Proxy]) -> None:
        """Call this regularly for as long as a request waits for an answer through the link."""
        quiet_until = max(waiting_since, link.received_at) + QUIET_SECONDS
        if (now := time.monotonic()) < max(quiet_until, self._next_check_at.get(link, 0)):
            return
        self._next_check_at[link] = now + RECHECK_SECONDS
        _spawn(self._abort_if_silent(link))
        # Without a leader's checks, the other proxies would each wait for their turn to be tried.
        if not self._backend.is_shared:
            for proxy in alternatives[:MAX_CONCURRENT_CHECKS]:
                if proxy.id not in self._checks and proxy.id != link.proxy.id:
                    _spawn(self._check_if_untried(proxy))

    async def _abort_if_silent(self, link: Link) -> None:
        received_at = link.received_at
        fault = await self.check(link.proxy)
        # A proxy at its limit of connections may ignore the check, and still serve the requests.
        if fault in SILENT and link.received_at == received_at:
            self._next_check_at.pop(link, None)
            link.abort(fault)
        elif not fault and (await self._backend.health_of_proxy(link.proxy.id)).awaits_answer:
            await self._backend.record_health(proxy_health(link.proxy.id))

    async def _check_if_untried(self, proxy: Proxy) -> None:
        health = await self._backend.health_of_proxy(proxy.id)
        if health.has_answered or health.fault:
            return
        if fault := await self.check(proxy):
            await self.record_fault(proxy, fault)
        else:
            await self._backend.record_health(proxy_health(proxy.id))


def _spawn(work: Coroutine[Any, Any, None]) -> None:
    # The error means that the spider closed while Redis was down.
    deferred_from_coro(work).addErrback(lambda failure: failure.trap(ClosedFirstError))
