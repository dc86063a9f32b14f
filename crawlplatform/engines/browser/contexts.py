"""The browser's contexts: one for each site and session, limited in number and in pages served."""

import itertools
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from crawlplatform.engines.browser.chromium import Chromium
from crawlplatform.engines.browser.local_proxy import BrowserProxy
from crawlplatform.proxies.local_proxy import Route

MAX_CONTEXTS = 8
MAX_PAGES_PER_CONTEXT = 50

_numbers = itertools.count(1)


@dataclass(eq=False)
class PooledContext:
    name: str
    route: Route
    pages: int = 0
    open_pages: int = 0


class ContextPool:
    """scrapy-playwright never closes a context, and hangs when it reaches its own limit."""

    def __init__(
        self, chromium: Chromium, proxy: BrowserProxy, on_closed: Callable[[str], None]
    ) -> None:
        self._chromium, self._proxy, self._on_closed = chromium, proxy, on_closed
        self._current: dict[Hashable, PooledContext] = {}  # least recently used first

    @asynccontextmanager
    async def use(self, key: Hashable) -> AsyncIterator[PooledContext]:
        context = self._current.pop(key, None)
        context = context or PooledContext(f"crawl-{next(_numbers)}", self._proxy.open_route())
        context.pages, context.open_pages = context.pages + 1, context.open_pages + 1
        if context.pages < MAX_PAGES_PER_CONTEXT:
            self._current[key] = context
        try:
            yield context
        finally:
            context.open_pages -= 1
            retired = not context.open_pages and self._current.get(key) is not context
            for each in [*[context] * retired, *self._pop_excess()]:
                await self._close(each)

    async def clear(self) -> None:
        while self._current:
            await self._close(self._current.popitem()[1])

    def _pop_excess(self) -> list[PooledContext]:
        idle = [key for key, each in self._current.items() if not each.open_pages]
        return [self._current.pop(key) for key in idle[: max(0, len(self._current) - MAX_CONTEXTS)]]

    async def _close(self, context: PooledContext) -> None:
        self._proxy.close_route(context.route)
        self._on_closed(context.name)
        if not self._chromium.closed_because:
            await self._chromium.close_context(context.name)
