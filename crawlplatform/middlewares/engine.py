"""Hands a request to the browser or to a custom engine, if escalation has chosen one."""

import time
from functools import partial
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import build_from_crawler

from crawlplatform.context import Component
from crawlplatform.engines.browser.setup import BrowserCrashError, BrowserError, require_asyncio
from crawlplatform.engines.selection import Engine, custom_engines
from crawlplatform.exceptions import RequestLostError
from crawlplatform.request_state import state_of, try_again
from crawlplatform.rules.fetch_methods import BROWSER, HTTP
from crawlplatform.throttle import project_limits


class EngineMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._classes: dict[str, Any] = {cls.name: cls for cls in custom_engines(crawler.settings)}
        self._started: dict[str, Engine] = {}
        crawler.signals.connect(self._close, signals.spider_closed)

    async def process_request(self, request: Request) -> Response | Request | None:
        state = state_of(request)
        name = state.method.engine
        self._crawler.stats.inc_value(f"crawl/engine/{name}")
        if name == HTTP:
            return None
        try:
            return await self._download(name, request)
        except BrowserCrashError:
            if state.use_free_try():
                return try_again(request)
            raise
        except (BrowserError, RequestLostError) as error:
            if state.unreadable_because:
                raise type(error)(f"{state.unreadable_because}. Then {error}") from error
            raise

    async def _download(self, name: str, request: Request) -> Response:
        """Set the meta and send the signals that Scrapy's downloader would, as for AutoThrottle."""
        send = partial(
            self._crawler.signals.send_catch_log, request=request, spider=self._crawler.spider
        )
        request.meta["download_slot"] = self._crawler.engine.downloader.get_slot_key(request)
        send(signals.request_reached_downloader)
        try:
            response = await self._fetch(name, request)
            response = response.replace(flags=[*response.flags, name], request=request)
            send(signals.response_downloaded, response=response)
            return response
        finally:
            send(signals.request_left_downloader)

    async def _fetch(self, name: str, request: Request) -> Response:
        if name == BROWSER:  # it applies the project's limits and measures the latency itself
            return await self._engine(name).fetch(request)
        began = time.monotonic()
        with project_limits.occupy_slot(self._crawler, request):
            response = await self._engine(name).fetch(request)
        request.meta["download_latency"] = time.monotonic() - began
        return response

    def _engine(self, name: str) -> Engine:
        """Start an engine on first use. Most jobs never need to import Playwright."""
        if name not in self._started:
            if name == BROWSER:
                require_asyncio()
                from crawlplatform.engines.browser.engine import Browser

                self._classes[name] = Browser
            self._started[name] = build_from_crawler(self._classes[name], self._crawler)
        return self._started[name]

    async def _close(self) -> None:
        for engine in self._started.values():
            if close := getattr(engine, "close", None):
                await close()
