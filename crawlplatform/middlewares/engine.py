"""Hands a request to the browser, or to one of the project's own engines."""

from typing import Any, Protocol, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.settings import BaseSettings
from scrapy.utils.misc import build_from_crawler, load_object

from crawlplatform.engines.browser.setup import BrowserCrashError, require_asyncio
from crawlplatform.meta import SCREENSHOT
from crawlplatform.middlewares.throttle import pass_slot
from crawlplatform.request_state import again, trip_of
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, COSTS, HTTP


class Engine(Protocol):
    name: str

    async def fetch(self, request: Request) -> Response: ...


def own_engines(settings: BaseSettings) -> dict[type[Engine], float]:
    """With their costs."""
    found = {load_object(path): cost for path, cost in settings.getdict("CRAWL_ENGINES").items()}
    for engine, cost in found.items():
        if getattr(engine, "name", AUTO) in (AUTO, *COSTS) or not float(cost) > 0:
            raise ValueError(
                f"CRAWL_ENGINES: {engine.__name__} needs a name of its own, and a cost above 0"
            )
    return found


def wants_screenshot(request: Request, settings: BaseSettings) -> bool:
    return bool(request.meta.get(SCREENSHOT, settings.getbool("CRAWL_SCREENSHOT")))


class EngineMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        self._kinds: dict[str, Any] = {each.name: each for each in own_engines(crawler.settings)}
        self._started: dict[str, Engine] = {}
        crawler.signals.connect(self._close, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def process_request(self, request: Request) -> Response | Request | None:
        trip = trip_of(request)
        name = trip.way.engine
        self._crawler.stats.inc_value(f"crawl/engine/{name}")
        if name == HTTP:
            return None
        if name != BROWSER:
            pass_slot(self._crawler, request)
        try:
            response = await self._engine(name).fetch(request)
        except BrowserCrashError:
            if trip.spend_free_try():
                return again(request)
            raise
        return response.replace(flags=[*response.flags, name], request=request)

    def _engine(self, name: str) -> Engine:
        """Each is started by the first request that needs it."""
        if name not in self._started:
            if name == BROWSER:
                require_asyncio()
                self._kinds[name] = load_object("crawlplatform.engines.browser.engine.Browser")
            self._started[name] = build_from_crawler(self._kinds[name], self._crawler)
        return self._started[name]

    async def _close(self) -> None:
        for engine in self._started.values():
            if close := getattr(engine, "close", None):
                await close()
