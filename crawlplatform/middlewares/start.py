"""Runs a spider's ``prepare_attempt()`` and ``start_requests()``, which Scrapy does not call."""

from collections.abc import AsyncIterator
from typing import Any

from scrapy import Spider

from crawlplatform.context import Component
from crawlplatform.scrapy_internals import restore_start_requests


class StartMiddleware(Component):
    """The spider middleware nearest to the spider."""

    async def process_start(self, start: AsyncIterator[Any]) -> AsyncIterator[Any]:
        spider: Any = self._crawler.spider
        if not self._crawler.settings.getbool("CRAWL_HAS_WORKER"):  # a worker prepares it itself
            await prepare_spider(spider)
        if _uses_start_requests(type(spider)):  # such a spider would do nothing, and exit with 0
            restore_start_requests()
            for output in spider.start_requests() or ():
                yield output
        else:
            async for output in start:
                yield output


async def prepare_spider(spider: Spider) -> None:
    """Let the spider log in. Each process does so, because cookies are not shared."""
    if prepare := getattr(spider, "prepare_attempt", None):
        await prepare()


def _uses_start_requests(cls: type) -> bool:
    """Whether ``start_requests`` is defined in a more derived class than ``start``."""
    names = (
        name for base in cls.__mro__ for name in ("start", "start_requests") if name in vars(base)
    )
    return next(names) == "start_requests"
