"""The browser's contexts: one for each site and session, bounded in number and in age."""

import itertools
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from crawlplatform.engines.browser.chromium import Chromium
from crawlplatform.engines.browser.local_proxy import Gate, Route

MOST_CONTEXTS = 8
PAGES_A_CONTEXT = 50

_serials = itertools.count(1)


@dataclass(eq=False)
class Context:
    name: str
    route: Route
    pages: int = 0
    open_pages: int = 0


class Contexts:
    """scrapy-playwright never closes a context, and at its own limit it hangs."""

    def __init__(self, chromium: Chromium, gate: Gate, on_closed: Callable[[str], None]) -> None:
        self._chromium, self._gate, self._on_closed = chromium, gate, on_closed
        self._current: dict[Hashable, Context] = {}  # the longest unused first

    @asynccontextmanager
    async def use(self, key: Hashable) -> AsyncIterator[Context]:
        context = self._current.pop(key, None)
        context = context or Context(f"crawl-{next(_serials)}", self._gate.open_route())
        context.pages, context.open_pages = context.pages + 1, context.open_pages + 1
        if context.pages < PAGES_A_CONTEXT:
            self._current[key] = context
        try:
            yield context
        finally:
            context.open_pages -= 1
            retired = not context.open_pages and self._current.get(key) is not context
            for each in [*[context] * retired, *self._take_surplus()]:
                await self._close(each)

    async def clear(self) -> None:
        while self._current:
            await self._close(self._current.popitem()[1])

    def _take_surplus(self) -> list[Context]:
        idle = [key for key, each in self._current.items() if not each.open_pages]
        return [
            self._current.pop(key) for key in idle[: max(0, len(self._current) - MOST_CONTEXTS)]
        ]

    async def _close(self, context: Context) -> None:
        self._gate.close_route(context.route)
        self._on_closed(context.name)
        if not self._chromium.death:
            await self._chromium.close_context(context.name)
