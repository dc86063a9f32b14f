"""Decides which proxies a request may use, and whether a proxy is to blame for a failure."""

import base64
import math
import time
from collections import Counter, defaultdict
from functools import lru_cache
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError, DownloadConnectionRefusedError
from scrapy.http import Response
from scrapy.settings import BaseSettings

from crawlplatform import scrapy_internals
from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.domain_backoff import REFUSALS
from crawlplatform.cluster.health import proxy_health
from crawlplatform.exceptions import ProxyFaultError
from crawlplatform.proxies import stats
from crawlplatform.proxies.errors import TUNNEL_REFUSED, ProxyDownError
from crawlplatform.proxies.link import Link
from crawlplatform.proxies.monitor import ProxyMonitor
from crawlplatform.request_state import session_of, state_of
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.rules.proxy import PLACEHOLDER, Proxy
from crawlplatform.rules.proxy_faults import (
    BAD_LOGIN,
    HANGS_UP,
    NO_CONNECTION,
    POOL_EMPTIED,
    REFUSED,
    TIER_IS_EMPTY,
    UNKNOWN_HOST,
)
from crawlplatform.rules.proxy_tier import Tier

MAX_OFFERED = 32  # to the rate limiter in one call, since it reads the health of each
GATEWAY_ERRORS = (500, 502, 503, 504)
NOT_FOUND = (404, 410)
RECENT_SUCCESS_SECONDS = 30
# These errors are the proxy's, since it is the only host that the process connects to.
CONNECT_FAULTS: dict[type, str] = {
    CannotResolveHostError: UNKNOWN_HOST,
    DownloadConnectionRefusedError: REFUSED,
}


class ProxyPool:
    def __init__(self, settings: BaseSettings, config: CrawlConfig, backend: AsyncBackend) -> None:
        self._config, self._backend = config, backend
        self._choice = settings.get("CRAWL_PROXY") or "auto"
        if self._choice not in ("auto", "none", *Tier):
            raise ValueError(f"CRAWL_PROXY must be auto, none or one of {', '.join(Tier)}")
        self._sticky = settings.getbool("CRAWL_STICKY")
        self._indexed: list[Proxy] | None = None
        self._by_id: dict[str, Proxy] = {}
        self._by_tier: dict[Tier, list[Proxy]] = {}
        self._session_proxies: dict[tuple[str, Tier], str] = {}
        self._cursor = 0
        self._succeeded_at: dict[str, float] = {}
        self._links: dict[tuple[str, Tier], Link] = {}
        self._monitor = ProxyMonitor(backend)
        self._had_proxies = bool(config.rules.proxies)

    def tier_for(self, request: Request) -> Tier | None:
        """Return None if the request does not use the pool."""
        self._refresh_index()
        has_own = scrapy_internals.has_own_proxy(request)
        if self._choice == "none" or not request.url.startswith("http"):
            return None
        if has_own and (request.meta["proxy"] or self._choice == "auto"):
            return None
        if self._choice != "auto":
            return Tier(self._choice)
        escalated = state_of(request).method.tier
        if_empty = Tier.DATACENTER if self._had_proxies else None  # wait rather than go direct
        return next((tier for tier in (escalated, *Tier) if tier in self._by_tier), if_empty)

    def can_escalate(self, request: Request) -> bool:
        uses_pool = self.tier_for(request) is not None
        return uses_pool and self._choice == "auto" and len(self._by_tier) > 1

    def can_rotate(self, request: Request) -> bool:
        tier = self.tier_for(request)
        has_several = tier is not None and len(self._by_tier.get(tier, ())) > 1
        return has_several and session_of(request, sticky=self._sticky) is None

    def offer(self, request: Request, tier: Tier) -> list[Proxy]:
        """Return the proxies among which the rate limiter may choose for this request."""
        state, proxies = state_of(request), self._by_tier.get(tier, [])
        session, avoided = self._session(request), {*state.failed_proxies, *state.blocked_proxies}
        kept_id = state.proxy if state.keeps_proxy else self._session_proxies.get((session, tier))
        kept = self._by_id.get(kept_id or "")
        must_keep = state.keeps_proxy or session_of(request, sticky=self._sticky) is not None
        if kept and kept.tier == tier and (must_keep or kept.id not in avoided):
            return [kept]
        self._session_proxies.pop((session, tier), None)
        if len(proxies) > MAX_OFFERED:
            start = self._cursor = (self._cursor + MAX_OFFERED) % len(proxies)
            proxies = [proxies[at % len(proxies)] for at in range(start, start + MAX_OFFERED)]
        return [proxy for proxy in proxies if proxy.id not in avoided] or proxies

    def widen_offer(self, request: Request, tier: Tier) -> bool:
        """Call this when all offered proxies are down. Return whether the next offer has others."""
        state = state_of(request)
        if self._session_proxies.pop((self._session(request), tier), None) or state.keeps_proxy:
            state.keeps_proxy = False
            return True
        was_narrowed = bool(state.failed_proxies or state.blocked_proxies)
        state.failed_proxies.clear()
        state.blocked_proxies.clear()
        return was_narrowed or len(self._by_tier.get(tier, ())) > MAX_OFFERED

    def assign(self, request: Request, granted: Proxy) -> Proxy:
        """Return the proxy to use. The session may have got another while this request waited."""
        if session := self._session(request):
            kept_id = self._session_proxies.setdefault((session, granted.tier), granted.id)
            granted = self._by_id.get(kept_id, granted)
        state_of(request).proxy = granted.id
        self.link_to(granted).fault = ""
        return granted

    def link_to(self, proxy: Proxy) -> Link:
        if (key := (proxy.id, proxy.tier)) not in self._links:
            self._links[key] = Link(proxy)
        return self._links[key]

    def watch(self, proxy: Proxy, waiting_since: float) -> None:
        self._monitor.watch(self.link_to(proxy), waiting_since, self._by_tier.get(proxy.tier, []))

    def stats(self) -> dict[str, int]:
        self._refresh_index()
        sizes: Counter[str] = Counter()
        for link in self._links.values():
            sizes[stats.BYTES[link.proxy.tier]] += link.bytes
        return {stats.HAD_POOL: True, **sizes} if self._had_proxies else {}

    def end_session(self, name: str) -> None:
        for tier in Tier:
            self._session_proxies.pop((name, tier), None)

    def explain(self, tier: Tier) -> str:
        if self._choice == "auto" and not self._by_tier:
            return POOL_EMPTIED
        if tier not in self._by_tier:
            return f"{TIER_IS_EMPTY} {tier} proxy"
        last_fault = self._monitor.last_fault
        return f"no {tier} proxy works" + (f" ({last_fault})" if last_fault else "")

    async def record_outcome(
        self, request: Request, proxy: Proxy, outcome: Response | Exception
    ) -> None:
        """Update the proxy's health, and raise ProxyFaultError if it caused the outcome."""
        state, record = state_of(request), self._backend.record_health
        status = outcome.status if isinstance(outcome, Response) else None
        state.keeps_proxy = status in REFUSALS  # the site asks for a wait, not for another address
        if fault := await self._find_fault(request, proxy, outcome):
            await self._monitor.record_fault(proxy, fault)
            has_spoken = bool(status or self.link_to(proxy).received_at)
            may_have_sent = has_spoken and not fault.startswith((NO_CONNECTION, BAD_LOGIN))
            if not may_have_sent or state.use_free_try():
                raise ProxyFaultError(fault)
        elif status is None or status in GATEWAY_ERRORS:
            state.failed_proxies.append(proxy.id)
            if self._should_try_another(request, proxy, outcome):
                state.keeps_proxy = False
                self._session_proxies.pop((self._session(request), proxy.tier), None)
                raise ProxyFaultError("the request will be tried through another proxy")
        elif status < 400 or status in NOT_FOUND:  # any other error might be the proxy's own
            self._succeeded_at[proxy.id] = time.monotonic()
            for other in set(state.failed_proxies) - {proxy.id}:
                await record(proxy_health(other, "a request failed only through it"))
            if state.proxy_failed_recently:
                await record(proxy_health(proxy.id))

    def _should_try_another(
        self, request: Request, proxy: Proxy, outcome: Response | Exception
    ) -> bool:
        """Whether the error may be the proxy's own, as from a VPN gateway whose tunnel is down."""
        if isinstance(outcome, Response):
            from_proxy = request.url.startswith("http:") and "Retry-After" not in outcome.headers
        else:
            from_browser_proxy = TUNNEL_REFUSED in str(outcome)
            from_proxy = from_browser_proxy or scrapy_internals.is_tunnel_error(outcome)
        state = state_of(request)
        has_others = len(self._by_tier.get(proxy.tier, ())) > len(set(state.failed_proxies))
        since_success = time.monotonic() - self._succeeded_at.get(proxy.id, -math.inf)
        is_suspect = from_proxy and has_others and since_success >= RECENT_SUCCESS_SECONDS
        return is_suspect and request.method in ("GET", "HEAD") and state.use_other_proxy_try()

    async def _find_fault(
        self, request: Request, proxy: Proxy, outcome: Response | Exception
    ) -> str:
        """A dead proxy and a dead site give the same errors, so check the proxy by itself."""
        status = outcome.status if isinstance(outcome, Response) else None
        if status and (status not in (401, 407) or request.url.startswith("https")):
            return ""
        if isinstance(outcome, ProxyDownError) and str(outcome) != HANGS_UP:
            return str(outcome)
        if fault := self.link_to(proxy).fault or CONNECT_FAULTS.get(type(outcome)):
            return fault
        if not status and scrapy_internals.is_tunnel_login_error(outcome):
            return BAD_LOGIN
        return await self._monitor.check(proxy) or ("HTTP 407" if status == 407 else "")

    def _session(self, request: Request) -> str:
        return session_of(request, sticky=self._sticky) or state_of(request).browser_context

    def _refresh_index(self) -> None:
        if (listed := self._config.rules.proxies) is not self._indexed:
            self._by_id = {proxy.id: proxy for proxy in listed if proxy.id != PLACEHOLDER.id}
            by_tier = defaultdict(list)
            for proxy in self._by_id.values():
                by_tier[proxy.tier].append(proxy)
            self._indexed, self._by_tier = listed, dict(by_tier)
            self._had_proxies |= bool(listed)


def own_link(request: Request) -> Link | None:
    """Return a link to the project's own proxy, from what HttpProxyMiddleware has left of it."""
    if not (address := request.meta.get("proxy")):
        return None
    return _own_link(address, request.headers.get("Proxy-Authorization") or b"")


@lru_cache(maxsize=1024)  # a browser context whose link changes loses its connections
def _own_link(address: str, authorization: bytes) -> Link:
    url = urlsplit(address if "://" in address else f"http://{address}")
    login = base64.b64decode(authorization.partition(b" ")[2]).decode(errors="replace")
    return Link(Proxy(host=url.hostname or "", port=url.port or 80, login=login))
