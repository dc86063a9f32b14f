"""Hands a request to the browser or to a custom engine, if escalation has chosen one."""

from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.misc import build_from_crawler

from crawlplatform.context import Component
from crawlplatform.engines.browser.setup import BrowserCrashError, require_asyncio
from crawlplatform.engines.selection import Engine, custom_engines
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
        if name != BROWSER:
            project_limits.start_delay(self._crawler, request)
        try:
            response = await self._engine(name).fetch(request)
        except BrowserCrashError:
            if state.use_free_try():
                return try_again(request)
            raise
        return response.replace(flags=[*response.flags, name], request=request)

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
