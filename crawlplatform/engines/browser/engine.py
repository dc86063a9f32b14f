"""Fetches a page with Chromium, through scrapy-playwright.

A page is *managed* if the platform has chosen the browser for it. Otherwise the project has, with
the meta key ``playwright``, and all of scrapy-playwright's options mean what they always do.
"""

import asyncio
import logging
import time
from typing import Any
from weakref import WeakKeyDictionary

from playwright.async_api import Page
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, DownloadTimeoutError, IgnoreRequest
from scrapy.http import Response
from scrapy.utils.misc import load_object
from scrapy_playwright.page import PageMethod

from crawlplatform.context import Component
from crawlplatform.engines.browser import documents, identity, rendering
from crawlplatform.engines.browser.assets import Assets
from crawlplatform.engines.browser.chromium import Chromium
from crawlplatform.engines.browser.contexts import Contexts
from crawlplatform.engines.browser.local_proxy import Gate, Route
from crawlplatform.engines.browser.page_session import Visit
from crawlplatform.engines.browser.setup import BrowserError, wants_screenshot
from crawlplatform.engines.browser.tabs import Tabs
from crawlplatform.exceptions import ProxyFaultError
from crawlplatform.ids import short_id
from crawlplatform.meta import SCREENSHOT_LINK
from crawlplatform.request_state import state_of

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
INIT_CALLBACK = "playwright_page_init_callback"


class Browser(Component):
    name = "browser"

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._gate, self._assets = Gate(self._context.guard), Assets()
        self._tabs = Tabs(self._context)
        self._running: dict[bool, tuple[Chromium, Contexts]] = {}
        self._starting = asyncio.Lock()
        self._missing: IgnoreRequest | None = None
        self._kept: WeakKeyDictionary[Page, Visit] = WeakKeyDictionary()

    async def fetch(self, request: Request) -> Response:
        managed, state = not request.meta.get("playwright"), state_of(request)
        domain = self._context.domain_for(request.url)
        async with self._tabs.open(domain) as tab:
            chromium, contexts = await self._chromium(managed=managed)
            if not managed:
                state.browser_context = "playwright"
                visit = tab.visit = self._visit(request, chromium.route, managed=False)
                return await self._run(visit, chromium, self._as_project_asks(visit, chromium))
            visitor = repr([request.meta.get(name) for name in ("cookiejar", "proxy")])
            # One that needs another proxy gets another context, so as not to move its neighbours.
            key = (
                domain,
                visitor,
                state.method.tier,
                *state.blocked_proxies,
                *state.failed_proxies,
            )
            async with contexts.use(key) as context:
                state.browser_context = context.name
                visit = tab.visit = self._visit(request, context.route, managed=True)
                return await self._run(
                    visit, chromium, self._as_managed(visit, context.name, context.route)
                )

    async def close(self) -> None:
        for chromium, _ in self._running.values():
            await chromium.close()
        await self._gate.close()

    async def _chromium(self, *, managed: bool) -> tuple[Chromium, Contexts]:
        async with self._starting:
            if self._missing:
                raise self._missing.with_traceback(None)
            if managed in self._running and self._running[managed][0].death:
                await self._running.pop(managed)[1].clear()
            if managed not in self._running:
                chromium = Chromium(self._crawler, self._gate, managed=managed)
                contexts = Contexts(chromium, self._gate, self._context.proxies.end_session)
                self._running[managed] = (chromium, contexts)
            try:
                await self._running[managed][0].ready()
            except IgnoreRequest as error:
                self._missing = error
                raise
            return self._running[managed]

    def _visit(self, request: Request, route: Route, *, managed: bool) -> Visit:
        return Visit(self._context, request, route, self._assets, managed=managed)

    def _as_managed(self, visit: Visit, context: str, route: Route) -> Request:
        async def finish(page: Page) -> None:
            response = await rendering.settled(page, visit)
            if wants_screenshot(visit.request, self._crawler.settings):
                await self._photograph(page, visit.request)
            visit.end(response)
            await asyncio.Future()  # the handler would now wait for all that is still loading

        options: dict[str, Any] = {
            "proxy": self._gate.settings_for(route),
            "service_workers": "block",
        }
        options["user_agent"] = identity.agent_of(visit.request) or None
        options["ignore_https_errors"] = not self._crawler.settings.getbool(
            "DOWNLOAD_VERIFY_CERTIFICATES"
        )
        methods = visit.request.meta.get("playwright_page_methods") or ()
        methods = methods.values() if isinstance(methods, dict) else methods
        return self._for_handler(
            visit,
            playwright=True,
            playwright_context=context,
            playwright_context_kwargs=options | {"accept_downloads": False},
            playwright_page_goto_kwargs={"wait_until": "domcontentloaded"},
            playwright_page_methods=[*methods, PageMethod(finish)],
            playwright_include_page=True,  # so that it is closed here alone
        )

    def _as_project_asks(self, visit: Visit, chromium: Chromium) -> Request:
        options = visit.request.meta.get("playwright_context_kwargs") or {}
        return self._for_handler(
            visit, **visit.request.meta | {"playwright_context_kwargs": chromium.guarded(options)}
        )

    def _for_handler(self, visit: Visit, /, **meta: Any) -> Request:
        async def attach(page: Page, _: Request) -> None:
            try:
                if earlier := self._kept.get(page):
                    await earlier.detach()
                self._kept[page] = visit
                page.once("close", lambda _: self._forget(page))
                await visit.attach(page)
            except Exception as error:  # which the handler would log, and go on unwatched
                visit.end(error)
                await asyncio.Future()
            if own := visit.request.meta.get(INIT_CALLBACK):
                await load_object(own)(page, visit.request)

        request = visit.request.replace(meta=meta | {INIT_CALLBACK: attach})
        request.headers.pop("Proxy-Authorization", None)
        return request

    def _forget(self, page: Page) -> None:
        self._kept.pop(page, None)

    async def _run(self, visit: Visit, chromium: Chromium, inner: Request) -> Response:
        request, handling = visit.request, asyncio.ensure_future(chromium.download(inner))
        try:
            response = await self._await_end(visit, chromium, handling)
            documents.check_size(len(response.body), request, self._crawler.settings)
            return response
        except (IgnoreRequest, ProxyFaultError, DownloadCancelledError):
            raise
        except Exception as error:
            await chromium.check()
            if isinstance(error, OSError | DownloadTimeoutError):
                raise
            cause = str(error).partition("\n")[0]
            if visit.escort.waiting_since is not None:
                cause += " The page's requests were waiting for the domain's limit."
            raise BrowserError(cause) from error
        finally:
            handling.cancel()
            await asyncio.gather(handling, return_exceptions=True)
            if request.meta.get("playwright"):
                told = inner.meta.keys() - {INIT_CALLBACK, "playwright_context_kwargs"}
                request.meta.update({key: inner.meta[key] for key in told})
            if chromium.death or not request.meta.get("playwright_page"):
                await visit.escort.dismiss()
                if visit.page and not chromium.death:
                    await chromium.attempt(visit.leave())
                    await chromium.attempt(visit.page.close())

    async def _await_end(
        self, visit: Visit, chromium: Chromium, handling: "asyncio.Future[Response]"
    ) -> Response:
        """scrapy-playwright ignores download_timeout, and waits for ever on a dead driver."""
        timeout = left = visit.request.meta.get("download_timeout") or 180
        endings: list[asyncio.Future[Any]] = [handling, visit.outcome]
        while not (handling.done() or visit.outcome.done()):
            began = time.monotonic()
            await asyncio.wait(endings, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            left -= (time.monotonic() - began) * (visit.escort.waiting_since is None)
            if left < 0 or chromium.death:
                raise DownloadTimeoutError(f"The page took longer than {timeout:g} seconds.")
        outcome = visit.outcome.result() if visit.outcome.done() else handling.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _photograph(self, page: Page, request: Request) -> None:
        name = short_id(self._crawler.request_fingerprinter.fingerprint(request))
        picture, keep = await rendering.photograph(page), self._context.save_screenshot
        if link := await asyncio.to_thread(keep, name, picture):
            request.meta[SCREENSHOT_LINK] = link
        else:
            logger.warning("A screenshot is lost, since the schedulers have no CRAWL_ARCHIVE_URL")
