"""Sends each request the cheapest way that its domain is known to allow, and moves it up when the
answer shows that this was not enough."""

import re
from collections import Counter
from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.http.request import NO_CALLBACK
from scrapy.utils.httpobj import urlparse_cached

from crawlplatform.cluster.health import proxy_domain_health
from crawlplatform.engines.block_backoff import Blocks
from crawlplatform.engines.browser.setup import has_own_browser
from crawlplatform.engines.learned_methods import Lessons
from crawlplatform.extract.block_detection import Symptom, symptom_of, visible_text
from crawlplatform.meta import ENGINE, EXPECT, SCREENSHOT_LINK
from crawlplatform.middlewares.engine import own_engines, wants_screenshot
from crawlplatform.request_state import Trip, again, resume, trip_of
from crawlplatform.rules.fetch_methods import (
    AUTO,
    BROWSER,
    COSTS,
    HTTP,
    EscalationPath,
    FetchMethod,
)
from crawlplatform.rules.proxy import Tier
from crawlplatform.throttle.permits import permits_of
from crawlplatform.throttle.waiting import RequestLostError, lobby_of

NOT_A_PAGE = re.compile(r"\.(csv|gz|json|pdf|txt|xlsx?|xml|zip)$", re.IGNORECASE)
# A 403 without a block page may be simply true. After so many in a row that no way has mended,
# a domain's are believed.
MOST_FUTILE_CLIMBS = 3
ODD_PAGES = 2  # in a row, that may need more without teaching so of a domain whose others do not


class LadderMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._settings = crawler, crawler.settings
        self._lobby, self._pool = lobby_of(crawler), permits_of(crawler).pool
        self._lessons, self._blocks = Lessons(self._lobby), Blocks(self._lobby)
        self._own = {engine.name: cost for engine, cost in own_engines(self._settings).items()}
        self._engine = self._checked(self._settings.get("CRAWL_ENGINE") or HTTP)
        self._detecting = self._settings.getbool("CRAWL_DETECT_BLOCKS")
        self._own_browser = has_own_browser(self._settings)
        self._futile: Counter[str] = Counter()
        self._credit: Counter[str] = Counter()

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> None:
        trip, domain = resume(request), self._domain(request)
        self._blocks.check(domain)
        request.meta.pop(SCREENSHOT_LINK, None)  # its parent's
        if self._own_browser and request.meta.get("playwright") and self._pool.tier_for(request):
            raise RequestLostError(
                'the project\'s own browser cannot use the pool; set proxy = "none"'
            )
        if not (trip.climbed_because or trip.on_trial or trip.pinned):
            await self._choose(trip, domain, self._ladder(request, domain))
        if trip.way.engine != HTTP or trip.climbed_because:
            request.meta["dont_cache"] = True  # which has the answer that was not enough

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        if "cached" in response.flags and not isinstance(response, HtmlResponse):
            return response  # such as robots.txt, from its middleware
        trip, domain = trip_of(request), self._domain(request)
        symptom = self._diagnose(request, response, domain)
        if symptom is None:
            is_page = isinstance(response, HtmlResponse) and request.callback is not NO_CALLBACK
            # A short page may have been taken for a shell, and come out of the browser the same.
            in_vain = trip.shell and visible_text(trip.shell) == visible_text(response.body)
            if response.status < 300 and not in_vain:
                await self._note_success(trip, domain, is_page=is_page)
            return response
        ladder = self._ladder(request, domain)
        if symptom in (Symptom.SHELL, Symptom.MISS):
            trip.shell = response.body if symptom is Symptom.SHELL else b""
            return self._climb(request, ladder.above_shell(trip.way), symptom) or response
        return await self._answer_block(request, response, symptom, ladder)

    async def _choose(self, trip: Trip, domain: str, ladder: EscalationPath) -> None:
        trip.way = ladder.lowest
        if len(ladder.rungs) > 1 and (lesson := await self._lessons.recall(domain)):
            way = ladder.nearest_to(lesson)
            trip.on_trial = way != trip.way and await self._lessons.claim_trial(domain)
            trip.way = trip.way if trip.on_trial else way

    def _ladder(self, request: Request, domain: str) -> EscalationPath:
        engine = self._engine_for(request)
        engines = (HTTP, BROWSER, *self._own) if engine == AUTO else (engine,)
        costs = COSTS | self._own
        rungs = {name: costs[name] for name in engines}
        if self._pool.can_climb(request):
            rungs[Tier.RESIDENTIAL] = costs[Tier.RESIDENTIAL]
        allowed = {*self._lobby.commons.rules.ladder_of(domain), *self._own}
        return EscalationPath(
            FetchMethod(HTTP if engine == AUTO else engine), rungs, frozenset(allowed & set(rungs))
        )

    def _engine_for(self, request: Request) -> str:
        url = urlparse_cached(request)
        if request.meta.get("playwright"):
            return HTTP if self._own_browser else BROWSER
        if url.scheme not in ("http", "https"):
            return HTTP
        if named := request.meta.get(ENGINE):
            return self._checked(named)
        if request.callback is NO_CALLBACK or NOT_A_PAGE.search(url.path):
            return self._engine if self._engine in self._own else HTTP
        if wants_screenshot(request, self._settings):
            return BROWSER
        # A form is not sent a second time only because its answer looks empty.
        return HTTP if self._engine == AUTO and request.method != "GET" else self._engine

    def _checked(self, engine: str) -> str:
        if engine not in (names := (AUTO, HTTP, BROWSER, *self._own)):
            raise ValueError(f"there is no engine {engine!r}; use {', '.join(names)}")
        return engine

    def _diagnose(self, request: Request, response: Response, domain: str) -> Symptom | None:
        expected = request.meta.get(EXPECT) if isinstance(response, TextResponse) else None
        if expected and response.css(expected):
            return None
        body = response.body if isinstance(response, HtmlResponse) else b""
        symptom = symptom_of(response.status, body, rendered=BROWSER in response.flags)
        if symptom in (None, Symptom.SHELL):
            return Symptom.MISS if expected and response.status == 200 else symptom
        futile = symptom is Symptom.REFUSAL and self._futile[domain] >= MOST_FUTILE_CLIMBS
        return (
            None if futile or not self._detecting or self._handles(request, response) else symptom
        )

    def _handles(self, request: Request, response: Response) -> bool:
        """Whether the spider has asked to see this status by name."""
        asked = request.meta.get("handle_httpstatus_list") or (
            getattr(self._crawler.spider, "handle_httpstatus_list", ())
        )
        return response.status in (*asked, *self._settings.getlist("HTTPERROR_ALLOWED_CODES"))

    async def _answer_block(
        self, request: Request, response: Response, symptom: Symptom, ladder: EscalationPath
    ) -> Response | Request:
        trip, domain = trip_of(request), self._domain(request)
        trip.pinned = False
        if trip.proxy:
            mark = proxy_domain_health(trip.proxy, domain, symptom.value)
            await self._lobby.consult(self._lobby.commons.ledger.health.record, mark)
            trip.refused_through.append(trip.proxy)
        following = None
        if symptom is not Symptom.CAPTCHA and request.method in ("GET", "HEAD"):
            # Another address first, or one banned proxy would teach that the site needs a browser.
            rotate = len(trip.refused_through) == 1 and self._pool.can_rotate(request)
            higher = ladder.above_block(trip.way)
            following = again(request) if rotate else self._climb(request, higher, symptom)
        if following or symptom is Symptom.REFUSAL or request.meta.get("dont_obey_robotstxt"):
            self._futile[domain] += symptom is Symptom.REFUSAL and not following
            await self._blocks.count(domain, response)
            return following or response
        return await self._blocks.back_off(domain, request, response, symptom)

    def _climb(self, request: Request, way: FetchMethod | None, symptom: Symptom) -> Request | None:
        if way is None:
            return None
        trip = trip_of(request)
        trip.way, trip.climbed_because, trip.on_trial = way, symptom.value, False
        self._crawler.stats.inc_value(f"crawl/climbs/{symptom.name.lower()}")
        return again(request)

    async def _note_success(self, trip: Trip, domain: str, *, is_page: bool) -> None:
        await self._blocks.let_in(domain)
        if trip.proxy and trip.proxy_in_doubt:
            await self._lobby.consult(
                self._lobby.commons.ledger.health.record, proxy_domain_health(trip.proxy, domain)
            )
        if trip.climbed_because or trip.refused_through:
            del self._futile[domain]
        if trip.climbed_because:
            self._credit[domain] -= 1
            if self._credit[domain] < 0:
                await self._lessons.learn(domain, trip.way, trip.climbed_because)
        elif trip.on_trial:
            await self._lessons.unlearn(domain)
        elif trip.way == FetchMethod() and is_page:
            self._credit[domain] = ODD_PAGES

    def _domain(self, request: Request) -> str:
        return self._lobby.commons.rules.domain_for(request.url)
