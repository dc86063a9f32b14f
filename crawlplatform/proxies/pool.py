"""Decides which proxies a request may use, and whether a proxy is to blame for a failure."""

import base64
import logging
import math
import time
from collections import defaultdict
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.exceptions import CannotResolveHostError, DownloadConnectionRefusedError
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.asyncio import run_in_thread

from crawlplatform import scrapy_internals
from crawlplatform.cluster.async_backend import AsyncBackend
from crawlplatform.cluster.domain_backoff import REFUSALS
from crawlplatform.cluster.health import proxy_health
from crawlplatform.exceptions import ProxyFaultError, ProxyUnreachableError
from crawlplatform.proxies.checks import BAD_LOGIN, NO_CONNECTION, check_response
from crawlplatform.request_state import session_of, state_of
from crawlplatform.rules.config import CrawlConfig
from crawlplatform.rules.proxy import Proxy, Tier

logger = logging.getLogger(__name__)

MAX_OFFERED = 32  # to the rate limiter in one call, since it reads the health of each
GATEWAY_ERRORS = (500, 502, 503, 504)
RECENT_SUCCESS_SECONDS = 30
CONNECT_ERRORS = (CannotResolveHostError, DownloadConnectionRefusedError, ProxyUnreachableError)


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
        self._last_fault = ""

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
        return next((tier for tier in (escalated, *Tier) if tier in self._by_tier), None)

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
        return granted

    def end_session(self, name: str) -> None:
        for tier in Tier:
            self._session_proxies.pop((name, tier), None)

    def explain(self, tier: Tier) -> str:
        if tier not in self._by_tier:
            return f"the pool has no {tier} proxy"
        return f"no {tier} proxy works{self._last_fault}"

    async def record_outcome(
        self, request: Request, proxy: Proxy, outcome: Response | Exception
    ) -> None:
        """Update the proxy's health, and raise ProxyFaultError if it caused the outcome."""
        state, record = state_of(request), self._backend.record_health
        status = outcome.status if isinstance(outcome, Response) else None
        state.keeps_proxy = status in REFUSALS  # the site asks for a wait, not for another address
        if fault := await self._find_fault(request, proxy, outcome):
            await record(proxy_health(proxy.id, fault))
            self._last_fault = f" ({proxy}: {fault})"
            logger.info("The proxy %s has failed: %s", proxy, fault)
            if fault.startswith((NO_CONNECTION, BAD_LOGIN)) or state.use_free_try():
                raise ProxyFaultError(fault)
        elif status is None or status in GATEWAY_ERRORS:
            state.failed_proxies.append(proxy.id)
            if self._should_try_another(request, proxy, outcome):
                state.keeps_proxy = False
                self._session_proxies.pop((self._session(request), proxy.tier), None)
                raise ProxyFaultError("the request will be tried through another proxy")
        elif status < 400:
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
            from_browser_proxy = "the proxy answered" in str(outcome)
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
        if isinstance(outcome, CONNECT_ERRORS):  # the only connection made is to the proxy
            return f"{NO_CONNECTION} ({type(outcome).__name__})"
        if not status and scrapy_internals.is_tunnel_login_error(outcome):
            return BAD_LOGIN
        return await run_in_thread(check_response, proxy) or ("HTTP 407" if status == 407 else "")

    def _session(self, request: Request) -> str:
        return session_of(request, sticky=self._sticky) or state_of(request).browser_context

    def _refresh_index(self) -> None:
        if (proxies := self._config.rules.proxies) is not self._indexed:
            by_tier = defaultdict(list)
            for proxy in proxies:
                by_tier[proxy.tier].append(proxy)
            self._indexed, self._by_tier = proxies, dict(by_tier)
            self._by_id = {proxy.id: proxy for proxy in proxies}


def own_proxy(request: Request) -> Proxy | None:
    """Return the proxy that the project set, in the form that HttpProxyMiddleware leaves it."""
    if not (address := request.meta.get("proxy")):
        return None
    url = urlsplit(address if "://" in address else f"http://{address}")
    token = (request.headers.get("Proxy-Authorization") or b"").partition(b" ")[2]
    login = base64.b64decode(token).decode(errors="replace")
    return Proxy(host=url.hostname or "", port=url.port or 80, login=login)
