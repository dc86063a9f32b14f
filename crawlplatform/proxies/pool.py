"""One crawl's use of the cluster's proxies: which a request may go through, and who is to blame."""

import base64
import logging
import math
import time
from collections import defaultdict
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.crawler import Crawler
from scrapy.exceptions import CannotResolveHostError, DownloadConnectionRefusedError
from scrapy.http import Response
from scrapy.utils.asyncio import run_in_thread

from crawlplatform.cluster.health import proxy_health
from crawlplatform.proxies.checks import BAD_LOGIN, NO_CONNECTION, check_answer
from crawlplatform.request_state import session_of, trip_of
from crawlplatform.rules.proxy import Proxy, Tier
from crawlplatform.throttle.waiting import lobby_of

logger = logging.getLogger(__name__)

MOST_OFFERED = 32  # to the ledger at a time, which looks at each
GATEWAY_ERRORS = (500, 502, 503, 504)
PROOF_SECONDS = 30


class NoUpstreamError(OSError):
    """The browser's gate could not connect to the proxy."""


CONNECT_ERRORS = (CannotResolveHostError, DownloadConnectionRefusedError, NoUpstreamError)


class ProxyFaultError(Exception):
    """The request failed through no fault of its own or the site's, and goes again."""


class Pool:
    def __init__(self, crawler: Crawler) -> None:
        self._lobby = lobby_of(crawler)
        self._commons = self._lobby.commons
        self._choice = crawler.settings.get("CRAWL_PROXY") or "auto"
        if self._choice not in ("auto", "none", *Tier):
            raise ValueError(f"CRAWL_PROXY must be auto, none or one of {', '.join(Tier)}")
        self._sticky = crawler.settings.getbool("CRAWL_STICKY")
        self._listed: list[Proxy] | None = None
        self._by_id: dict[str, Proxy] = {}
        self._by_tier: dict[Tier, list[Proxy]] = {}
        self._sessions: dict[tuple[str, Tier], str] = {}
        self._cursor = 0
        self._proven_at: dict[str, float] = {}
        self._last_fault = ""

    def tier_for(self, request: Request) -> Tier | None:
        """None if it does not go through the pool."""
        self._refresh()
        own = "proxy" in request.meta and "_scheme_proxy" not in request.meta
        if self._choice == "none" or not request.url.startswith("http"):
            return None
        if own and (request.meta["proxy"] or self._choice == "auto"):
            return None
        if self._choice != "auto":
            return Tier(self._choice)
        climbed = trip_of(request).way.tier
        return next((tier for tier in (climbed, *Tier) if tier in self._by_tier), None)

    def can_climb(self, request: Request) -> bool:
        self._refresh()
        both = len(self._by_tier) > 1
        return both and self._choice == "auto" and self.tier_for(request) is not None

    def can_rotate(self, request: Request) -> bool:
        tier = self.tier_for(request)
        several = tier is not None and len(self._by_tier.get(tier, ())) > 1
        return several and session_of(request, sticky=self._sticky) is None

    def offer(self, request: Request, tier: Tier) -> list[Proxy]:
        trip, proxies = trip_of(request), self._by_tier.get(tier, [])
        shunned = {*trip.failed_through, *trip.refused_through}
        kept = self._by_id.get(trip.proxy if trip.pinned else self._bound(request, tier))
        loyal = trip.pinned or session_of(request, sticky=self._sticky) is not None
        if kept and kept.tier == tier and (loyal or kept.id not in shunned):
            return [kept]
        self._sessions.pop((self._session(request), tier), None)
        if len(proxies) > MOST_OFFERED:
            start = self._cursor = (self._cursor + MOST_OFFERED) % len(proxies)
            proxies = [proxies[at % len(proxies)] for at in range(start, start + MOST_OFFERED)]
        return [proxy for proxy in proxies if proxy.id not in shunned] or proxies

    def widen(self, request: Request, tier: Tier) -> bool:
        """All that were offered are down. Return whether the next offer will have others."""
        trip = trip_of(request)
        if self._sessions.pop((self._session(request), tier), None) or trip.pinned:
            trip.pinned = False
            return True
        narrowed = bool(trip.failed_through or trip.refused_through)
        trip.failed_through.clear()
        trip.refused_through.clear()
        return narrowed or len(self._by_tier.get(tier, ())) > MOST_OFFERED

    def adopt(self, request: Request, granted: Proxy) -> Proxy:
        """The session may have got its proxy, for another domain, while this request was asking."""
        if session := self._session(request):
            bound = self._sessions.setdefault((session, granted.tier), granted.id)
            granted = self._by_id.get(bound, granted)
        trip_of(request).proxy = granted.id
        return granted

    def forget_context(self, name: str) -> None:
        for tier in Tier:
            self._sessions.pop((name, tier), None)

    def explain(self, tier: Tier) -> str:
        if tier not in self._by_tier:
            return f"the pool has no {tier} proxy"
        return f"no {tier} proxy works{self._last_fault}"

    async def judge(self, request: Request, proxy: Proxy, result: Response | Exception) -> None:
        """Score the proxy, and raise ProxyFaultError if the result is its doing."""
        trip = trip_of(request)
        status = result.status if isinstance(result, Response) else None
        trip.pinned = status in (429, 503)  # which ask for patience, not for another address
        if fault := await self._fault(request, proxy, result):
            await self._lobby.consult(
                self._commons.ledger.health.record, proxy_health(proxy.id, fault)
            )
            self._last_fault = f" ({proxy}: {fault})"
            logger.info("The proxy %s has failed: %s", proxy, fault)
            if fault.startswith((NO_CONNECTION, BAD_LOGIN)) or trip.spend_free_try():
                raise ProxyFaultError(fault)
        elif status is None or status in GATEWAY_ERRORS:
            trip.failed_through.append(proxy.id)
            if self._may_have_no_way_out(request, proxy, result):
                trip.pinned = False
                self._sessions.pop((self._session(request), proxy.tier), None)
                raise ProxyFaultError("it is to be tried through another proxy")
        elif status < 400:
            self._proven_at[proxy.id] = time.monotonic()
            # What has failed through one proxy and then works through another was that proxy.
            others = set(trip.failed_through) - {proxy.id}
            marks = [proxy_health(each, "a request failed only through it") for each in others]
            for mark in [*marks, proxy_health(proxy.id)] if trip.proxy_in_doubt else marks:
                await self._lobby.consult(self._commons.ledger.health.record, mark)

    def _may_have_no_way_out(
        self, request: Request, proxy: Proxy, result: Response | Exception
    ) -> bool:
        """Such as a VPN gateway whose tunnel is down, which answers with errors of its own."""
        if isinstance(result, Response):
            from_proxy = request.url.startswith("http:") and "Retry-After" not in result.headers
        else:
            from_proxy = isinstance(result, TunnelError) or "the proxy answered" in str(result)
        tried = trip_of(request).failed_through
        others = len(self._by_tier.get(proxy.tier, ())) > len(set(tried))
        proven = time.monotonic() < self._proven_at.get(proxy.id, -math.inf) + PROOF_SECONDS
        doubtful = from_proxy and others and not proven and request.method in ("GET", "HEAD")
        return doubtful and trip_of(request).ask_second_opinion()

    async def _fault(self, request: Request, proxy: Proxy, result: Response | Exception) -> str:
        """A dead proxy and a dead site look alike, so the proxy is asked."""
        status = result.status if isinstance(result, Response) else None
        if status and (status not in (401, 407) or request.url.startswith("https")):
            return ""
        if isinstance(result, CONNECT_ERRORS):  # and the proxy is all that was connected to
            return f"{NO_CONNECTION} ({type(result).__name__})"
        if not status and "'status': 407" in str(result):  # Scrapy's TunnelError
            return BAD_LOGIN
        return await run_in_thread(check_answer, proxy) or ("HTTP 407" if status == 407 else "")

    def _session(self, request: Request) -> str:
        return session_of(request, sticky=self._sticky) or trip_of(request).context

    def _bound(self, request: Request, tier: Tier) -> str:
        return self._sessions.get((self._session(request), tier), "")

    def _refresh(self) -> None:
        if (listed := self._commons.rules.proxies) is not self._listed:
            by_tier = defaultdict(list)
            for proxy in listed:
                by_tier[proxy.tier].append(proxy)
            self._listed, self._by_tier = listed, dict(by_tier)
            self._by_id = {proxy.id: proxy for proxy in listed}


def own_proxy(request: Request) -> Proxy | None:
    """The one that the project has set, as Scrapy's HttpProxyMiddleware has left it."""
    if not (address := request.meta.get("proxy")):
        return None
    url = urlsplit(address if "://" in address else f"http://{address}")
    token = (request.headers.get("Proxy-Authorization") or b"").partition(b" ")[2]
    login = base64.b64decode(token).decode(errors="replace")
    return Proxy(host=url.hostname or "", port=url.port or 80, login=login)
