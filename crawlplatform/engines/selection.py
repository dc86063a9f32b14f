"""Works out, from the settings and the request, which engines a request may use."""

import re
from typing import Protocol

from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK
from scrapy.settings import BaseSettings
from scrapy.utils.httpobj import urlparse_cached
from scrapy.utils.misc import load_object

from crawlplatform.engines.browser.setup import has_own_browser, wants_screenshot
from crawlplatform.meta import ENGINE
from crawlplatform.rules.fetch_methods import AUTO, BROWSER, COSTS, HTTP

NOT_A_PAGE = re.compile(r"\.(csv|gz|json|pdf|txt|xlsx?|xml|zip)$", re.IGNORECASE)


class Engine(Protocol):
    name: str

    async def fetch(self, request: Request) -> Response: ...


def custom_engines(settings: BaseSettings) -> dict[type[Engine], float]:
    """Return the engine classes in CRAWL_ENGINES, with their costs."""
    found = {load_object(path): cost for path, cost in settings.getdict("CRAWL_ENGINES").items()}
    for engine, cost in found.items():
        if getattr(engine, "name", AUTO) in (AUTO, *COSTS) or not float(cost) > 0:
            raise ValueError(
                f"CRAWL_ENGINES: {engine.__name__} needs a name of its own, and a cost above 0"
            )
    return found


def engine_of(response: Response, settings: BaseSettings) -> str:
    """Return the name of the engine that fetched the response."""
    names = (BROWSER, *(each.name for each in custom_engines(settings)))
    return next((flag for flag in response.flags if flag in names), HTTP)


class EngineSelector:
    def __init__(self, settings: BaseSettings) -> None:
        self.custom_costs = {each.name: cost for each, cost in custom_engines(settings).items()}
        self.has_own_browser = has_own_browser(settings)
        self._settings = settings
        self._default = self._checked(settings.get("CRAWL_ENGINE") or HTTP)

    def engine_for(self, request: Request) -> str:
        """Return the engine that the request must use, or AUTO if it may use any."""
        url = urlparse_cached(request)
        if request.meta.get("playwright"):
            return HTTP if self.has_own_browser else BROWSER
        if url.scheme not in ("http", "https"):
            return HTTP
        if named := request.meta.get(ENGINE):
            return self._checked(named)
        if request.callback is NO_CALLBACK or NOT_A_PAGE.search(url.path):
            return self._default if self._default in self.custom_costs else HTTP
        if wants_screenshot(request, self._settings):
            return BROWSER
        # A form must not be submitted a second time only because its response looks empty.
        return HTTP if self._default == AUTO and request.method != "GET" else self._default

    def may_fall_back_on_browser(self, request: Request) -> bool:
        """Whether the browser may repeat a request, even for a file, that HTTP could not read."""
        engine = request.meta.get(ENGINE) or self._default
        is_repeatable = request.method == "GET" and not request.meta.get("playwright")
        return is_repeatable and engine in (AUTO, BROWSER)

    def _checked(self, engine: str) -> str:
        if engine not in (names := (AUTO, HTTP, BROWSER, *self.custom_costs)):
            raise ValueError(f"there is no engine {engine!r}; use {', '.join(names)}")
        return engine
