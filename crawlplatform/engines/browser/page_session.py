"""Watches one page from its first request until it is closed, and lets nothing out unseen.

It uses the DevTools protocol, because Playwright follows a redirect without asking.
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
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response

from crawlplatform.context import CrawlContext
from crawlplatform.domains import domain_of
from crawlplatform.engines.browser import documents, identity
from crawlplatform.engines.browser.assets import Assets
from crawlplatform.engines.browser.intercepted_request import Hop, Treatment, treatment_of
from crawlplatform.engines.browser.local_proxy import Route
from crawlplatform.engines.browser.missing_resources import Gaps
from crawlplatform.engines.browser.setup import BrowserCrashError, BrowserError, wants_screenshot
from crawlplatform.engines.browser.subrequests import LONG_POLL_SECONDS, Escort
from crawlplatform.errors import describe
from crawlplatform.exceptions import (
    ClosedFirstError,
    ProxyFaultError,
    ProxyUnreachableError,
    RequestLostError,
)
from crawlplatform.masking import mask_url

Command = tuple[str, dict[str, Any]] | None  # for a paused request. None drops it.

FIRST = "first"  # the chain of the page's own request, until Chromium has named it
MOST_HOPS = 200  # that need a permit, for one page
REDIRECTS = (301, 302, 303, 307, 308)
BROWSERS_OWN = (b"Accept", b"Cookie", b"Proxy-", b"User-Agent")


class Visit:
    def __init__(
        self,
        context: CrawlContext,
        request: Request,
        route: Route,
        assets: Assets,
        *,
        managed: bool,
    ) -> None:
        self.request = request
        self.page: Page | None = None
        self.escort = Escort(context, request, route)
        self.gaps = Gaps(request)
        self.outcome: asyncio.Future[Response | Exception] = asyncio.Future()
        """Set if the visit ends otherwise than by the handler's own response."""
        self.document: Hop | None = None
        """The last answer to the main frame."""
        self.moved_at = time.monotonic()
        self._crawler, self._config = context.crawler, context.config
        self._route, self._assets, self._managed = route, assets, managed
        self._pictures = wants_screenshot(request, self._crawler.settings)
        self._open: dict[str, float] = {}
        self._tasks: set[asyncio.Future[None]] = set()
        self._undecided: set[str] = set()
        self._hops = 0

    @property
    def is_busy(self) -> bool:
        recent = time.monotonic() - LONG_POLL_SECONDS
        return self.escort.waiting_since is not None or any(
            sent > recent for sent in self._open.values()
        )

    def end(self, outcome: Response | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)

    async def attach(self, page: Page) -> None:
        self.page = page
        self._session: CDPSession = await page.context.new_cdp_session(page)
        self._session.on("Fetch.requestPaused", lambda event: self._spawn(self._paused(Hop(event))))
        for ending in ("Network.loadingFinished", "Network.loadingFailed"):
            self._session.on(ending, lambda event: self._spawn(self._over(event["requestId"])))
        page.on("close", lambda _: self._spawn(self.escort.dismiss()))
        page.on("crash", lambda _: self.end(BrowserCrashError("the page's process has died")))
        self._frame = (await self._session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        await self._session.send("Network.enable", {"maxTotalBufferSize": 0})
        stages = [{"requestStage": "Request"}, {"requestStage": "Response"}]
        await self._session.send("Fetch.enable", {"patterns": stages})
        await identity.present(self._session, self.request)
        if self._managed:
            await page.unroute("**")
            await page.add_init_script("window.open = () => null")  # a popup would go unwatched
            await identity.bring_cookies(page, self.request)
        if self.request.url.startswith("http"):
            await asyncio.shield(self.escort.send_first(FIRST))

    async def leave(self) -> None:
        """Before the page is closed, which would send on whatever is paused."""
        await self._session.send("Network.setBlockedURLs", {"urls": ["*"]})
        await asyncio.gather(*(self._command(each, None) for each in list(self._undecided)))

    async def detach(self) -> None:
        """For a page that the spider has kept, and now sends elsewhere."""
        await self.escort.dismiss()
        with suppress(PlaywrightError):
            await self._session.detach()

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    async def _over(self, chain: str) -> None:
        if self._open.pop(chain, None):
            self.moved_at = time.monotonic()
        await self.escort.drop(chain)

    async def _paused(self, hop: Hop) -> None:
        is_page = hop.kind == "Document" and hop.event["frameId"] == self._frame
        self._undecided.add(hop.event["requestId"])
        step = self._received if hop.status or hop.error else self._sending
        try:
            command = await step(hop, is_page)
        except Exception as error:
            command = None
            # A request that may not go is left out of the page. Anything else spoils the page.
            if (
                is_page
                or not isinstance(error, IgnoreRequest)
                or isinstance(error, ClosedFirstError)
            ):
                self.end(error)
            self.gaps.note(hop, str(error))
        if command is None:
            self._open.pop(hop.chain, None)
        else:
            self.moved_at = time.monotonic()
        await self._command(hop.event["requestId"], command)

    async def _command(self, request_id: str, command: Command) -> None:
        name, options = command or ("failRequest", {"errorReason": "Aborted"})
        with suppress(Exception):  # the page or the driver is gone
            await self._session.send(f"Fetch.{name}", {"requestId": request_id, **options})
        self._undecided.discard(request_id)

    async def _sending(self, hop: Hop, is_page: bool) -> Command:
        is_first = is_page and not self._hops
        if is_first:
            self._hops += 1
            self.escort.rename(FIRST, hop.chain)
        elif is_page and self._is_leaving(hop):
            await self._answer(302, Headers({"Location": hop.url}))
            return None
        elif (treatment := self._treatment(hop, is_page)) is Treatment.SKIP:
            return None
        elif hop.is_asset and self._managed and (kept := self._assets.get(self._route, hop)):
            return "fulfillRequest", kept
        elif treatment is not Treatment.FREE:
            self._hops += 1
            robots = treatment is Treatment.ROBOTS_AND_LIMIT
            await self.escort.send(hop.chain, hop.url, hop.method, robots=robots, is_page=is_page)
        self._open[hop.chain] = time.monotonic()
        return "continueRequest", self._overrides(hop, is_first=is_first and self._managed)

    def _is_leaving(self, hop: Hop) -> bool:
        """A script's redirect goes back to Scrapy like any other. A challenge's steps do not."""
        if not (self._managed and hop.method == "GET" and self.document):
            return False
        elsewhere = hop.url != urldefrag(self.request.url).url
        return elsewhere and (self.document.status == 200 or not self._is_on_site(hop.url))

    def _treatment(self, hop: Hop, is_page: bool) -> Treatment:
        if self._managed and not is_page and self.gaps.is_poll(hop):
            return Treatment.SKIP
        if self._managed and self._hops >= MOST_HOPS:
            raise RequestLostError(f"over {MOST_HOPS} requests from one page")
        rules = self._config.rules
        on_site = is_page or self._is_on_site(hop.url) or rules.domain_for(hop.url) in rules.domains
        return treatment_of(
            hop.kind, on_site=on_site, managed=self._managed, pictures=self._pictures
        )

    def _is_on_site(self, url: str) -> bool:
        return domain_of(url) == domain_of(self.document.url if self.document else self.request.url)

    def _overrides(self, hop: Hop, *, is_first: bool) -> dict[str, Any]:
        rules, added, options = self._config.rules, {}, {}
        if is_first:
            own = {k: v for k, v in self.request.headers.items() if not k.startswith(BROWSERS_OWN)}
            added = dict(Headers(own).to_unicode_dict())
            options["method"] = self.request.method
            if self.request.body:
                options["postData"] = base64.b64encode(self.request.body).decode()
        if added := added | rules.headers_of(rules.domain_for(hop.url)):
            pairs = (*hop.event["request"]["headers"].items(), *added.items())
            merged = {name.lower(): {"name": name, "value": value} for name, value in pairs}
            return options | {"headers": list(merged.values())}
        return options

    async def _received(self, hop: Hop, is_page: bool) -> Command:
        if hop.error and self.escort.has_moved:
            raise ProxyFaultError("the page's context has moved to another proxy")
        error = self._error_of(hop)
        answer = hop.status and Response(hop.url, status=hop.status, headers=hop.response_headers)
        had_permit = await self.escort.land(hop.chain, answer or error)
        if is_page and hop.status:
            return await self._document_came(hop)
        if is_page or (self._managed and self.gaps.spoils(hop, on_site=had_permit)):
            raise error
        if self._managed and self._assets.wants(hop):
            with suppress(PlaywrightError):
                self._assets.keep(self._route, hop, await self._body(hop))
        return "continueRequest", {}

    def _error_of(self, hop: Hop) -> OSError:
        at_gate = None if hop.status else self._route.last_error
        if isinstance(at_gate, ProxyUnreachableError):
            return at_gate
        cause = describe(at_gate) if at_gate else hop.error or f"HTTP {hop.status}"
        return BrowserError(f"{mask_url(hop.url)[:200]} failed in the browser: {cause}")

    async def _document_came(self, hop: Hop) -> Command:
        assert hop.status is not None
        headers, was_first = hop.response_headers, self.document is None
        is_redirect = hop.status in REDIRECTS and "Location" in headers
        if is_redirect and not (self._managed and was_first):
            return "continueRequest", {}
        self.document = hop
        if not self._managed or documents.is_rendered(hop.status, headers):
            return "continueRequest", {}
        size = int(headers.get("Content-Length") or 0)
        documents.check_size(size, self.request, self._crawler.settings)
        body = b"" if is_redirect else base64.b64decode(await self._body(hop))
        await self._answer(hop.status, headers, body)
        return None

    async def _body(self, hop: Hop) -> str:
        """In base 64."""
        reply = await self._session.send(
            "Fetch.getResponseBody", {"requestId": hop.event["requestId"]}
        )
        body: str = reply["body"]
        return body if reply["base64Encoded"] else base64.b64encode(body.encode()).decode()

    async def _answer(self, status: int, headers: Headers, body: bytes = b"") -> None:
        assert self.page is not None
        self.end(await documents.response_of(self.page, self.request.url, status, headers, body))
