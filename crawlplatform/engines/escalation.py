"""Fetches each request with the cheapest method that its domain is known to allow.

If the response is a block page, needs JavaScript or cannot be read by the HTTP client, the request
is sent again with the next method.
"""

from collections import Counter
from collections.abc import Collection
from functools import cache

from scrapy import Request
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.http.request import NO_CALLBACK

from crawlplatform.cluster.health import proxy_domain_health
from crawlplatform.context import CrawlContext
from crawlplatform.download.failures import is_unreadable
from crawlplatform.engines.block_backoff import BlockBackoff
from crawlplatform.engines.learned_methods import LearnedMethods
from crawlplatform.engines.selection import EngineSelector
from crawlplatform.exceptions import RequestLostError
from crawlplatform.extract.block_detection import (
    STAT_NAMES,
    PageProblem,
    detect_problem,
    visible_text,
)
from crawlplatform.meta import EXPECT
from crawlplatform.request_state import RequestState, state_of, try_again
from crawlplatform.rules.fetch_methods import (
    AUTO,
    BROWSER,
    COSTS,
    HTTP,
    EscalationPath,
    FetchMethod,
)
from crawlplatform.rules.proxy_tier import Tier

# A 403 without a block page may be genuine. After this many in a row that escalation did not fix,
# the domain's 403s go straight to the spider.
MAX_FUTILE_ESCALATIONS = 3
# On a domain whose other pages work over HTTP, this many pages in a row may need more than that
# before the costlier method is learned for the whole domain.
MAX_EXCEPTIONAL_PAGES = 2
UNREADABLE = "the HTTP client cannot read its replies"


class Escalation:
    def __init__(self, context: CrawlContext) -> None:
        self._context, self._crawler = context, context.crawler
        self._proxies, self._selector = context.proxies, EngineSelector(self._crawler.settings)
        self._learned = LearnedMethods(context.backend)
        self._backoff = BlockBackoff(context.backend)
        self._detects_blocks = self._crawler.settings.getbool("CRAWL_DETECT_BLOCKS")
        self._paths = cache(self._build_path)
        self._futile_escalations: Counter[str] = Counter()
        self._exceptions_left: Counter[str] = Counter()

    async def choose_method(self, request: Request) -> None:
        """Set the fetch method in the request's state, unless an earlier try has decided it."""
        state, domain = state_of(request), self._context.domain_for(request.url)
        self._backoff.check(domain)
        uses_own_browser = self._selector.has_own_browser and request.meta.get("playwright")
        if uses_own_browser and self._proxies.tier_for(request):
            raise RequestLostError(
                'the project\'s own browser cannot use the pool; set proxy = "none"'
            )
        if not (state.escalated_because or state.is_probe or state.keeps_proxy):
            path = self._path(request, domain)
            state.method = path.cheapest
            if len(path.costs) > 1 and (learned := await self._learned.get(domain)):
                method = path.nearest_to(learned)
                state.is_probe = method != path.cheapest and await self._learned.claim_probe(domain)
                state.method = path.cheapest if state.is_probe else method
        # The HTTP cache may hold the very response that caused the escalation.
        needs_fresh = state.method.engine != HTTP or state.escalated_because
        if needs_fresh and not request.meta.get("dont_cache"):
            request.meta["dont_cache"] = state.bypasses_cache = True

    async def check_response(self, request: Request, response: Response) -> Response | Request:
        """Return the response if it is usable, or else the request's next try."""
        if "cached" in response.flags and not isinstance(response, HtmlResponse):
            return response  # such as the shared copy of robots.txt
        state, domain = state_of(request), self._context.domain_for(request.url)
        problem = self._diagnose(request, response, domain)
        if problem is None:
            is_page = isinstance(response, HtmlResponse) and request.callback is not NO_CALLBACK
            # A short page can look as if it needs JavaScript, and come out of the browser the same.
            before = state.unrendered_body
            was_needless = before and visible_text(before) == visible_text(response.body)
            if response.status < 300 and not was_needless:
                await self._record_success(state, domain, is_page=is_page)
            return response
        path = self._path(request, domain)
        if problem in (PageProblem.NEEDS_JAVASCRIPT, PageProblem.MISSING_CONTENT):
            state.unrendered_body = (
                response.body if problem is PageProblem.NEEDS_JAVASCRIPT else b""
            )
            return self._escalate(request, path.with_javascript(state.method), problem) or response
        return await self._handle_block(request, response, problem, path)

    def check_failure(self, request: Request, error: Exception) -> Request | None:
        """Return a try in the browser, if the site sent a reply that only a browser may read."""
        state = state_of(request)
        is_curable = state.method.engine == HTTP and is_unreadable(error)
        if not (is_curable and self._selector.may_fall_back_on_browser(request)):
            return None
        state.unreadable_because = str(error)
        return self._try_with(
            request, FetchMethod(BROWSER, state.method.tier), UNREADABLE, "unreadable"
        )

    def _path(self, request: Request, domain: str) -> EscalationPath:
        ladder = tuple(self._context.config.rules.escalation_steps_of(domain))
        engine, has_tiers = self._selector.engine_for(request), self._proxies.can_escalate(request)
        return self._paths(engine, ladder, has_tiers=has_tiers)

    def _build_path(
        self, engine: str, ladder: Collection[str], *, has_tiers: bool
    ) -> EscalationPath:
        custom = self._selector.custom_costs
        steps = [HTTP, BROWSER, *custom] if engine == AUTO else [engine]
        if has_tiers:
            steps.append(Tier.RESIDENTIAL)
        costs = COSTS | custom
        return EscalationPath(
            cheapest=FetchMethod(steps[0]),
            costs={step: costs[step] for step in steps},
            allowed_after_block=frozenset({*ladder, *custom}.intersection(steps)),
        )

    def _diagnose(self, request: Request, response: Response, domain: str) -> PageProblem | None:
        expected = request.meta.get(EXPECT) if isinstance(response, TextResponse) else None
        if expected and response.css(expected):
            return None
        body = response.body if isinstance(response, HtmlResponse) else b""
        problem = detect_problem(response.status, body, rendered=BROWSER in response.flags)
        if problem in (None, PageProblem.NEEDS_JAVASCRIPT):
            return PageProblem.MISSING_CONTENT if expected and response.status == 200 else problem
        if not self._detects_blocks or self._spider_handles(request, response.status):
            return None
        is_futile = self._futile_escalations[domain] >= MAX_FUTILE_ESCALATIONS
        return None if problem is PageProblem.FORBIDDEN and is_futile else problem

    def _spider_handles(self, request: Request, status: int) -> bool:
        lists = (
            request.meta.get("handle_httpstatus_list")
            or getattr(self._crawler.spider, "handle_httpstatus_list", ()),
            self._crawler.settings.getlist("HTTPERROR_ALLOWED_CODES"),
        )
        # A media pipeline passes an object that means "all but redirects", and so lists no status.
        return any(isinstance(each, Collection) and status in each for each in lists)

    async def _handle_block(
        self, request: Request, response: Response, problem: PageProblem, path: EscalationPath
    ) -> Response | Request:
        state, domain = state_of(request), self._context.domain_for(request.url)
        state.keeps_proxy = False
        if state.proxy:
            blocked = proxy_domain_health(state.proxy, domain, problem.value)
            await self._context.backend.record_health(blocked)
            state.blocked_proxies.append(state.proxy)
        next_try = None
        if problem is not PageProblem.CAPTCHA and request.method in ("GET", "HEAD"):
            # Try another proxy first, or one banned proxy would move the domain to the browser.
            if len(state.blocked_proxies) == 1 and self._proxies.can_rotate(request):
                next_try = try_again(request)
            else:
                next_try = self._escalate(request, path.after_block(state.method), problem)
        if next_try or problem is PageProblem.FORBIDDEN or request.meta.get("dont_obey_robotstxt"):
            self._futile_escalations[domain] += problem is PageProblem.FORBIDDEN and not next_try
            await self._backoff.count_block(domain, response.status)
            return next_try or response
        return await self._backoff.back_off(domain, request, response, problem)

    def _escalate(
        self, request: Request, method: FetchMethod | None, problem: PageProblem
    ) -> Request | None:
        if method is None:
            return None
        return self._try_with(request, method, problem.value, STAT_NAMES[problem])

    def _try_with(self, request: Request, method: FetchMethod, reason: str, stat: str) -> Request:
        state = state_of(request)
        state.method, state.escalated_because, state.is_probe = method, reason, False
        self._crawler.stats.inc_value(f"crawl/climbs/{stat}")
        return try_again(request)

    async def _record_success(self, state: RequestState, domain: str, *, is_page: bool) -> None:
        await self._backoff.record_success(domain)
        if state.proxy and state.proxy_failed_recently:
            await self._context.backend.record_health(proxy_domain_health(state.proxy, domain))
        if state.escalated_because or state.blocked_proxies:
            del self._futile_escalations[domain]
        if state.escalated_because:
            self._exceptions_left[domain] -= 1
            if self._exceptions_left[domain] < 0:
                await self._learned.learn(domain, state.method, state.escalated_because)
        elif state.is_probe:
            await self._learned.forget(domain)
        elif state.method == FetchMethod() and is_page:
            self._exceptions_left[domain] = MAX_EXCEPTIONAL_PAGES
