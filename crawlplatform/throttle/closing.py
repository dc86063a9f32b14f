"""Decides what becomes of the requests that wait for a permit when the spider closes.

Under plain Scrapy, a scheduled request that waits is still in the scheduler, so it is never sent
and its errback is not called. A direct download, such as a media pipeline's, is completed, because
an item is waiting for it. Both are given the same end here.
"""

from collections.abc import Callable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from twisted.python.failure import Failure

from crawlplatform import scrapy_internals
from crawlplatform.exceptions import ClosedFirstError
from crawlplatform.meta import DIRECT


class ClosingRules:
    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler
        crawler.signals.connect(self._install_hooks, signals.spider_opened)

    def must_give_up(self, request: Request | None) -> bool:
        """A process that was told to stop has little time left, so it gives up on everything."""
        if not scrapy_internals.is_closing(self._crawler):
            return False
        return not (request and request.meta.get(DIRECT) and self._crawler.engine.running)

    def _install_hooks(self) -> None:
        scrapy_internals.hook_direct_downloads(self._crawler, self._mark_direct)
        scrapy_internals.hook_downloader_output(self._crawler, self._skip_errback)

    def _mark_direct(self, original: Callable[..., Any], request: Request) -> Any:
        request.meta.setdefault(DIRECT, True)
        return original(request)

    def _skip_errback(self, original: Callable[..., Any], result: Any, request: Request) -> Any:
        if not (isinstance(result, Failure) and isinstance(result.value, ClosedFirstError)):
            return original(result, request)
        if self._crawler.settings["JOBDIR"]:  # the next run must find it in the queue
            self._crawler.engine.crawl(request.replace(dont_filter=True))
        return None
