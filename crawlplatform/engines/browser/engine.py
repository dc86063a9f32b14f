"""Fetches a page with Chromium, through scrapy-playwright.

A page is *managed* if the platform chose the browser for it. Otherwise the project did, with the
meta key ``playwright``, and all of scrapy-playwright's options have their usual meaning.
"""

import asyncio
import gc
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
from crawlplatform.engines.browser import documents, identity, net_errors, rendering
from crawlplatform.engines.browser.assets import AssetCache
from crawlplatform.engines.browser.chromium import Chromium
from crawlplatform.engines.browser.contexts import ContextPool
from crawlplatform.engines.browser.local_proxy import BrowserProxy
from crawlplatform.engines.browser.page_session import PageSession
from crawlplatform.engines.browser.setup import (
    BrowserCrashError,
    BrowserError,
    PageCrashError,
    wants_screenshot,
)
from crawlplatform.engines.browser.suspects import Suspects
from crawlplatform.engines.browser.tabs import Tab, TabLimiter, is_robots_txt
from crawlplatform.engines.browser.tls_bridge import TlsBridge
from crawlplatform.exceptions import ProxyFaultError, RequestLostError
from crawlplatform.ids import short_id
from crawlplatform.meta import SCREENSHOT_LINK
from crawlplatform.proxies.local_proxy import Route
from crawlplatform.request_state import state_of

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
MAX_PAUSE_SECONDS = 1  # the most that a pause of this process or its loop can cost a page
INIT_CALLBACK = "playwright_page_init_callback"


class Browser(Component):
    name = "browser"

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._verifies = crawler.settings.getbool("DOWNLOAD_VERIFY_CERTIFICATES")
        bridge = TlsBridge(self._context.trust_store) if self._verifies else None
        self._proxy, self._assets = BrowserProxy(self._context.guard, bridge), AssetCache()
        self._tabs = TabLimiter(self._context, self._has_spare_memory)
        self._running: dict[bool, tuple[Chromium, ContextPool]] = {}
        self._starting = asyncio.Lock()
        self._suspects = Suspects(self._context.waiting)
        self._no_browser_error: IgnoreRequest | None = None
        self._sessions: WeakKeyDictionary[Page, PageSession] = WeakKeyDictionary()

    async def fetch(self, request: Request) -> Response:
        managed, domain = not request.meta.get("playwright"), self._context.domain_for(request.url)
        if managed and not is_robots_txt(request):  # an isolated page may be waiting for that
            async with self._suspects.isolate(request, domain) as is_suspect:
                if is_suspect:
                    return await self._fetch_alone(Tab(request, domain))
        async with self._tabs.open(request, domain) as tab:
            chromium, contexts = await self._chromium(managed=managed)
            if managed:
                return await self._fetch_shared(tab, chromium, contexts)
            state_of(request).browser_context = "playwright"
            session = tab.session = self._new_session(request, chromium.route, managed=False)
            return await self._download(session, chromium, self._project_request(session, chromium))

    async def close(self) -> None:
        for chromium, _ in self._running.values():
            await chromium.close()
        await self._proxy.close()

    async def _fetch_managed(self, tab: Tab, chromium: Chromium, contexts: ContextPool) -> Response:
        request, state = tab.request, state_of(tab.request)
        identity_key = repr([request.meta.get(name) for name in ("cookiejar", "proxy")])
        # A request that needs another proxy gets a new context, so other pages keep theirs.
        avoided = (*state.blocked_proxies, *state.failed_proxies)
        async with contexts.use((tab.domain, identity_key, state.method.tier, *avoided)) as context:
            state.browser_context = context.name
            session = tab.session = self._new_session(request, context.route, managed=True)
            inner = self._managed_request(session, context.name, context.route)
            try:
                response = await self._download(session, chromium, inner)
            except BrowserCrashError:
                if chromium.was_overloaded:
                    self._suspects.record_overload(tab.domain)
                raise
            self._suspects.clear(tab.domain)
            return response

    async def _fetch_shared(self, tab: Tab, chromium: Chromium, contexts: ContextPool) -> Response:
        """A browser that has had its share of pages gets no more, and closes after the last."""
        chromium.pages, chromium.open_pages = chromium.pages + 1, chromium.open_pages + 1
        if chromium.is_retired:
            del self._running[True]
        try:
            return await self._fetch_managed(tab, chromium, contexts)
        finally:
            chromium.open_pages -= 1
            if chromium.is_retired and not chromium.open_pages:
                await chromium.close()
                await contexts.clear()
                gc.collect()  # Playwright's objects are in cycles, and hold its pages' bodies

    async def _fetch_alone(self, tab: Tab) -> Response:
        """Load a suspect's page in a browser of its own, to see whether it overloads that too."""
        async with self._starting:
            chromium, contexts = await self._start_chromium(managed=True)
        try:
            return await self._fetch_managed(tab, chromium, contexts)
        except BrowserCrashError as error:
            if chromium.was_overloaded:
                raise RequestLostError(f"with only this page open, {error}") from None
            raise
        finally:
            if not chromium.was_overloaded:
                self._suspects.clear(tab.domain)
            await chromium.close()
            await contexts.clear()

    async def _chromium(self, *, managed: bool) -> tuple[Chromium, ContextPool]:
        async with self._starting:
            if managed in self._running and self._running[managed][0].closed_because:
                await self._running.pop(managed)[1].clear()
            if managed not in self._running:
                self._running[managed] = await self._start_chromium(managed=managed)
            return self._running[managed]

    async def _start_chromium(self, *, managed: bool) -> tuple[Chromium, ContextPool]:
        if self._no_browser_error:
            raise self._no_browser_error.with_traceback(None)
        chromium = Chromium(self._crawler, self._proxy, managed=managed)
        try:
            await chromium.ready()
        except IgnoreRequest as error:
            self._no_browser_error = error
            raise
        except asyncio.CancelledError:
            await chromium.close()
            raise
        return chromium, ContextPool(chromium, self._proxy, self._context.proxies.end_session)

    def _has_spare_memory(self) -> bool:
        return all(chromium.processes.has_spare_memory for chromium, _ in self._running.values())

    def _new_session(self, request: Request, route: Route, *, managed: bool) -> PageSession:
        return PageSession(self._context, request, route, self._assets, managed=managed)

    def _managed_request(self, session: PageSession, context: str, route: Route) -> Request:
        settings = self._crawler.settings

        async def finish(page: Page) -> None:
            response = await rendering.wait_until_rendered(session)
            if wants_screenshot(session.request, settings):
                await self._save_screenshot(page, session.request)
            session.end(response)
            await asyncio.Future()  # or the handler would wait for everything to load

        options = {
            "proxy": self._proxy.settings_for(route),
            "service_workers": "block",
            "user_agent": identity.user_agent_of(session.request) or None,
            "ignore_https_errors": not self._verifies,
            "accept_downloads": False,
        }
        methods = session.request.meta.get("playwright_page_methods") or ()
        methods = methods.values() if isinstance(methods, dict) else methods
        return self._handler_request(
            session,
            playwright=True,
            playwright_context=context,
            playwright_context_kwargs=options,
            playwright_page_goto_kwargs={"wait_until": "domcontentloaded"},
            playwright_page_methods=[*methods, PageMethod(finish)],
            playwright_include_page=True,  # so that only this engine closes the page
        )

    def _project_request(self, session: PageSession, chromium: Chromium) -> Request:
        options = session.request.meta.get("playwright_context_kwargs") or {}
        meta = {"playwright_context_kwargs": chromium.context_options_for(options)}
        return self._handler_request(session, **session.request.meta | meta)

    def _handler_request(self, session: PageSession, /, **meta: Any) -> Request:
        async def attach(page: Page, _: Request) -> None:
            try:
                if previous := self._sessions.get(page):
                    await previous.detach()
                self._sessions[page] = session
                page.once("close", lambda _: self._forget(page))
                await session.attach(page)
            except Exception as error:  # the handler would log it and load the page unintercepted
                session.end(error)
                await asyncio.Future()
            if callback := session.request.meta.get(INIT_CALLBACK):
                await load_object(callback)(page, session.request)

        request = session.request.replace(meta=meta | {INIT_CALLBACK: attach})
        request.headers.pop("Proxy-Authorization", None)
        return request

    def _forget(self, page: Page) -> None:
        self._sessions.pop(page, None)

    async def _download(self, session: PageSession, chromium: Chromium, inner: Request) -> Response:
        """``inner`` is the copy of the spider's request that scrapy-playwright's handler gets."""
        request, download = session.request, asyncio.ensure_future(chromium.download(inner))
        try:
            response = await self._wait_for_result(session, chromium, download)
            documents.check_size(len(response.body), request, self._crawler)
            return response
        except (IgnoreRequest, ProxyFaultError, DownloadCancelledError):
            raise
        except Exception as error:
            await chromium.check()
            if isinstance(error, PageCrashError) and (why := chromium.processes.take_error()):
                raise why from None
            if isinstance(error, OSError | DownloadTimeoutError):
                raise
            cause = str(error).partition("\n")[0]
            if session.managed and (code := net_errors.CODE.search(cause)):
                raise net_errors.error_for(request.url, code[0]) from error
            if session.throttle.waiting_since is not None:
                cause += " The page's requests were waiting for the domain's limit."
            raise BrowserError(cause) from error
        finally:
            session.limits.stop()
            download.cancel()
            await asyncio.gather(download, return_exceptions=True)
            if request.meta.get("playwright"):
                added = inner.meta.keys() - {INIT_CALLBACK, "playwright_context_kwargs"}
                request.meta.update({key: inner.meta[key] for key in added})
            request.meta["download_latency"] = session.throttle.page_latency
            if chromium.closed_because or not request.meta.get("playwright_page"):
                await session.throttle.close()
                if session.page and not chromium.closed_because:
                    await chromium.best_effort(session.abort_requests())
                    await chromium.best_effort(session.page.close())

    async def _wait_for_result(
        self, session: PageSession, chromium: Chromium, download: "asyncio.Future[Response]"
    ) -> Response:
        """scrapy-playwright ignores download_timeout, and waits for ever on a dead driver."""
        timeout = session.request.meta.get("download_timeout") or 180
        futures: list[asyncio.Future[Any]] = [download, session.outcome]
        while not (download.done() or session.outcome.done()):
            began = time.monotonic()
            await asyncio.wait(futures, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if session.throttle.waiting_since is None:
                session.seconds_used += min(time.monotonic() - began, MAX_PAUSE_SECONDS)
            if session.seconds_used > timeout or chromium.closed_because:
                late = f"The page took longer than {timeout:g} seconds. {session.explain_delay()}"
                raise DownloadTimeoutError(late.rstrip())
        outcome = session.outcome.result() if session.outcome.done() else download.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _save_screenshot(self, page: Page, request: Request) -> None:
        name = short_id(self._crawler.request_fingerprinter.fingerprint(request))
        image, save = await rendering.take_screenshot(page), self._context.save_screenshot
        if link := await asyncio.to_thread(save, name, image):
            request.meta[SCREENSHOT_LINK] = link
        else:
            logger.warning("A screenshot was not saved: the schedulers have no CRAWL_ARCHIVE_URL")
