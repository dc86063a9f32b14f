"""Intercepts every request of one page, from its first request until it is closed.

It uses the DevTools protocol, because Playwright follows redirects without calling its handlers.
"""

import asyncio
import base64
import time
from contextlib import suppress
from typing import Any
from urllib.parse import urldefrag

from playwright.async_api import CDPSession, Page
from playwright.async_api import Error as PlaywrightError
from scrapy import Request
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Headers, Response

from crawlplatform.context import CrawlContext
from crawlplatform.domains import domain_of
from crawlplatform.download import failures
from crawlplatform.engines.browser import documents, identity, net_errors
from crawlplatform.engines.browser.assets import AssetCache, AssetReader
from crawlplatform.engines.browser.cookies import PageCookies
from crawlplatform.engines.browser.intercepted_request import (
    DATA_TYPES,
    InterceptedRequest,
    Treatment,
    exact_headers,
    treatment_of,
)
from crawlplatform.engines.browser.missing_resources import MissingResources
from crawlplatform.engines.browser.page_limits import LIMIT_CALLS, MAX_CALLS, PageLimits
from crawlplatform.engines.browser.setup import PageCrashError, wants_screenshot
from crawlplatform.engines.browser.subrequests import LONG_POLL_SECONDS, SubrequestThrottle
from crawlplatform.errors import describe
from crawlplatform.exceptions import (
    ClosedFirstError,
    ProxyFaultError,
    RequestLostError,
)
from crawlplatform.http1.head import REDIRECTS
from crawlplatform.masking import mask_url
from crawlplatform.proxies.errors import ProxyDownError
from crawlplatform.proxies.local_proxy import Route

Command = tuple[str, dict[str, Any]] | None  # what to do with a paused request; None aborts it

FIRST_ID = "first"  # the page request's network id, until Chromium has assigned one
MAX_REQUESTS = 200  # the limit on one page's requests that need a permit
BROWSER_HEADERS = (b"Accept", b"Cookie", b"Proxy-", b"User-Agent")
# Neither a popup's requests nor the beacons that a page sends as it unloads can be intercepted.
PREVENT_UNINTERCEPTED_REQUESTS = """
window.open = () => null;
for (const name of ["beforeunload", "pagehide", "unload", "visibilitychange"])
    addEventListener(name, event => event.stopImmediatePropagation(), true);
"""


class PageSession:
    def __init__(
        self,
        context: CrawlContext,
        request: Request,
        route: Route,
        assets: AssetCache,
        *,
        managed: bool,
    ) -> None:
        self.request = request
        self.page: Page | None = None
        self.throttle = SubrequestThrottle(context, request, route)
        self.missing = MissingResources(request)
        self.outcome: asyncio.Future[Response | Exception] = asyncio.Future()
        """The result, if the session ends before scrapy-playwright returns its own response."""
        self.document: InterceptedRequest | None = None
        """The main frame's latest response."""
        self.active_at = time.monotonic()
        self.seconds_used = 0.0
        """The time that has counted towards the page's timeout."""
        self.limits = PageLimits(context.crawler.settings, self.end)
        self._crawler, self._config = context.crawler, context.config
        self._route, self._assets, self.managed = route, assets, managed
        self._media = wants_screenshot(request, self._crawler.settings)  # load images and fonts
        self._in_flight: dict[str, tuple[float, str]] = {}  # when each was sent, and its URL
        self._tasks: set[asyncio.Future[None]] = set()
        self._paused_ids: set[str] = set()
        self._permits_used = self._data_requests = 0
        self._location: bytes | None = None
        self._cookies, self._asset_reader = PageCookies(request), AssetReader()
        self._document_id, self._document_bytes = "", 0  # of the main frame's latest request

    @property
    def has_begun(self) -> bool:
        """Whether the page's own request has been sent."""
        return self._permits_used > 0

    @property
    def is_busy(self) -> bool:
        recent = time.monotonic() - LONG_POLL_SECONDS
        is_loading = any(sent > recent for sent, _ in self._in_flight.values())
        return is_loading or self.throttle.waiting_since is not None

    def explain_delay(self) -> str:
        """Return a sentence on what is holding the page up, or "" if that is not known."""
        if self.limits.busy_seconds >= 1:
            return f"Its script had not paused for {self.limits.busy_seconds:.0f} CPU seconds."
        if self._in_flight:
            _, url = min(self._in_flight.values())
            return f"Its request to {mask_url(url)[:200]} had not finished."
        return ""

    def end(self, outcome: Response | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def response_with(self, status: int, headers: Headers, body: bytes) -> Response:
        assert self.page is not None
        cookies = await self._cookies.copy_from(self.page)
        return documents.response_of(self.request.url, status, headers, body, cookies)

    async def html(self) -> bytes:
        assert self.document is not None
        limit = failures.max_size(self.request, self._crawler)
        return await documents.read_html(self._cdp, self._frame, limit, self._check_size)

    async def attach(self, page: Page) -> None:
        self.page = page
        self._cdp: CDPSession = await page.context.new_cdp_session(page)
        self._cdp.on("Fetch.requestPaused", lambda event: self._spawn(self._on_paused(event)))
        for name in ("Network.loadingFinished", "Network.loadingFailed"):
            self._cdp.on(name, lambda event: self._spawn(self._on_finished(event["requestId"])))
        page.on("close", lambda _: self._spawn(self.throttle.close()))
        page.on("crash", lambda _: self.end(PageCrashError("the page's process has died")))
        self._frame = (await self._cdp.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        await self._cdp.send("Network.enable", {"maxTotalBufferSize": 0})
        stages = [{"requestStage": "Request"}, {"requestStage": "Response"}]
        await self._cdp.send("Fetch.enable", {"patterns": stages})
        await identity.set_user_agent(self._cdp, self.request)
        if self.managed:
            await page.unroute("**")
            await page.add_init_script(PREVENT_UNINTERCEPTED_REQUESTS + LIMIT_CALLS)
            await self.limits.start(self._cdp)
            await self._cookies.copy_to(page)
            self._cdp.on("Network.responseReceivedExtraInfo", self._on_headers)
            self._cdp.on("Network.dataReceived", self._on_data)
            self._cdp.on("Network.loadingFailed", self._on_failed)
        if self.request.url.startswith("http"):
            await asyncio.shield(self.throttle.acquire_for_page(FIRST_ID))

    async def abort_requests(self) -> None:
        """Call this before closing the page, which would let all paused requests through."""
        await self._abort_paused()  # first, since a page that hangs may answer nothing below
        # A script that never pauses would keep the page from receiving the other commands.
        await self._cdp.send("Emulation.setScriptExecutionDisabled", {"value": True})
        await self._cdp.send("Runtime.terminateExecution")
        await self._cdp.send("Network.setBlockedURLs", {"urls": ["*"]})
        await self._abort_paused()
        assert self.page is not None
        await self.page.goto("about:blank")  # a closing page's timers outlive the interception

    async def detach(self) -> None:
        """Stop intercepting a page that the spider has kept and now reuses for another request."""
        await self.throttle.close()
        with suppress(PlaywrightError):
            await self._cdp.detach()

    async def _abort_paused(self) -> None:
        await asyncio.gather(*(self._command(each, None) for each in list(self._paused_ids)))

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _on_finished(self, network_id: str) -> None:
        if self._in_flight.pop(network_id, None):
            self.active_at = time.monotonic()
        await self.throttle.drop(network_id)

    def _on_headers(self, event: dict[str, Any]) -> None:
        self._cookies.note_response(headers := exact_headers(event))
        if event["requestId"] == self._document_id:
            self._location = headers.get("Location")

    def _on_data(self, event: dict[str, Any]) -> None:
        if event["requestId"] == self._document_id:
            self._document_bytes += event["dataLength"]
            try:
                self._check_size(self._document_bytes)
            except DownloadCancelledError as error:
                self.end(error)

    def _on_failed(self, event: dict[str, Any]) -> None:
        """Chromium would go on showing as much of the document as it has received."""
        if event["requestId"] == self._document_id and event["errorText"] != net_errors.ABORTED:
            self.end(net_errors.error_for(self.request.url, event["errorText"]))

    def _check_size(self, size: int) -> None:
        documents.check_size(size, self.request, self._crawler)

    async def _on_paused(self, event: dict[str, Any]) -> None:
        paused = InterceptedRequest(event)
        is_page = paused.kind == "Document" and event["frameId"] == self._frame
        self._paused_ids.add(event["requestId"])
        step = self._on_response if paused.status or paused.error else self._on_request
        try:
            command = await step(paused, is_page)
        except Exception as error:
            command = None
            # A forbidden sub-request is just left out. Any other error fails the whole page.
            forbidden = isinstance(error, IgnoreRequest) and not isinstance(error, ClosedFirstError)
            if is_page or not forbidden:
                self.end(error)
            self.missing.record(paused, str(error))
        if command is None:
            self._in_flight.pop(paused.network_id, None)
        else:
            self.active_at = time.monotonic()
        await self._command(event["requestId"], command)

    async def _command(self, request_id: str, command: Command) -> None:
        name, options = command or ("failRequest", {"errorReason": "Aborted"})
        with suppress(Exception):  # the page or the driver is gone
            await self._cdp.send(f"Fetch.{name}", {"requestId": request_id, **options})
        self._paused_ids.discard(request_id)

    async def _on_request(self, paused: InterceptedRequest, is_page: bool) -> Command:
        if is_page:
            self._document_id, self._document_bytes = paused.network_id, 0
            if self.managed:
                self.limits.count("page loads")
            if redirect := self._cookies.take_setting_redirect(paused.url):
                return "fulfillRequest", redirect
        is_first = is_page and not self._permits_used
        if is_first:
            self._permits_used += 1
            self.throttle.rename(FIRST_ID, paused.network_id)
        elif is_page and self._is_script_redirect(paused):
            await self._end_with(302, Headers({"Location": paused.url}))
            return None
        elif (treatment := self._treatment(paused, is_page)) is Treatment.SKIP:
            return None
        elif self.managed and (cached := self._assets.get(self._route, paused)):
            return "fulfillRequest", cached
        elif treatment is not Treatment.ALLOW:
            self._permits_used += 1
            robots = treatment is Treatment.ROBOTS_AND_LIMIT
            await self.throttle.acquire(paused, robots=robots, is_page=is_page)
        self._in_flight[paused.network_id] = (time.monotonic(), paused.url)
        return "continueRequest", self._overrides(paused, is_first=is_first and self.managed)

    def _is_script_redirect(self, paused: InterceptedRequest) -> bool:
        """Scrapy follows a script's redirect like any other, but not a bot challenge's steps."""
        if not (self.managed and paused.method == "GET" and self.document):
            return False
        elsewhere = paused.url != urldefrag(self.request.url).url
        return elsewhere and (self.document.status == 200 or not self._is_on_site(paused.url))

    def _treatment(self, paused: InterceptedRequest, is_page: bool) -> Treatment:
        self._data_requests += paused.kind in DATA_TYPES
        if self.managed and paused.kind in DATA_TYPES and self._data_requests >= MAX_CALLS:
            raise RequestLostError(f"{MAX_CALLS:,} data requests from one page")
        if self.managed and not is_page and self.missing.is_poll(paused):
            return Treatment.SKIP
        if self.managed and self._permits_used >= MAX_REQUESTS:
            raise RequestLostError(f"over {MAX_REQUESTS} requests from one page")
        rules, url = self._config.rules, paused.url
        on_site = is_page or self._is_on_site(url) or rules.domain_for(url) in rules.domains
        return treatment_of(paused.kind, on_site=on_site, managed=self.managed, media=self._media)

    def _is_on_site(self, url: str) -> bool:
        return domain_of(url) == domain_of(self.document.url if self.document else self.request.url)

    def _overrides(self, paused: InterceptedRequest, *, is_first: bool) -> dict[str, Any]:
        rules, added, options = self._config.rules, {}, {}
        if is_first:
            headers = self.request.headers.items()
            custom = {name: each for name, each in headers if not name.startswith(BROWSER_HEADERS)}
            added = dict(Headers(custom).to_unicode_dict())
            options["method"] = self.request.method
            if self.request.body:
                options["postData"] = base64.b64encode(self.request.body).decode()
        if added := added | rules.headers_of(rules.domain_for(paused.url)):
            pairs = (*paused.event["request"]["headers"].items(), *added.items())
            merged = {name.lower(): {"name": name, "value": value} for name, value in pairs}
            return options | {"headers": list(merged.values())}
        return options

    async def _on_response(self, paused: InterceptedRequest, is_page: bool) -> Command:
        if paused.error and self.throttle.proxy_changed:
            raise ProxyFaultError("the page's context has moved to another proxy")
        error, status, headers = self._error_of(paused), paused.status, paused.response_headers
        result = Response(paused.url, status=status, headers=headers) if status else error
        had_permit = await self.throttle.release(paused.network_id, result)
        if is_page and status:
            return await self._on_document(paused)
        if is_page and self.managed and not self._route.last_error:
            return "continueRequest", {}  # only Network.loadingFailed tells Chromium's own error
        if is_page or (self.managed and self.missing.should_retry(paused, on_site=had_permit)):
            raise error
        if self.managed and self._assets.wants(paused):
            with suppress(PlaywrightError):  # the page has abandoned the request
                body = await self._asset_reader.read(self._cdp, paused)
                return "fulfillRequest", self._assets.keep(self._route, paused, body)
        return "continueRequest", {}

    def _error_of(self, paused: InterceptedRequest) -> OSError:
        proxy_error = None if paused.status else self._route.last_error
        if isinstance(proxy_error, ProxyDownError):
            return proxy_error
        cause = describe(proxy_error) if proxy_error else paused.error or f"HTTP {paused.status}"
        return net_errors.failure_at(paused.url, cause)

    async def _on_document(self, paused: InterceptedRequest) -> Command:
        assert paused.status is not None
        headers, was_first = paused.response_headers, self.document is None
        is_redirect = paused.status in REDIRECTS and "Location" in headers
        if is_redirect and not (self.managed and was_first):
            return "continueRequest", {}
        self.document = paused
        if not self.managed:
            return "continueRequest", {}
        body = b""
        if is_redirect:
            headers["Location"] = self._location or headers["Location"]
        else:
            self._check_size(documents.stated_size(headers))
            if documents.is_rendered(paused.status, headers):
                return "continueRequest", {}
            body = await documents.read_body(self._cdp, paused, self._check_size)
        await self._end_with(paused.status, headers, body)
        return None

    async def _end_with(self, status: int, headers: Headers, body: bytes = b"") -> None:
        self.end(await self.response_with(status, headers, body))
