"""Tells the pages that came from the site from those that came from Scrapy's HTTP cache."""

from weakref import WeakSet

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlplatform.meta import CACHED_PAGES_STAT, LIVE_PAGES_STAT


class CacheUse:
    """Scrapy's own stats cannot do this, because they count a 5xx as a revalidation."""

    def __init__(self, crawler: Crawler) -> None:
        self.stats = {LIVE_PAGES_STAT: 0, CACHED_PAGES_STAT: 0}
        self._is_replay = bool(crawler.settings["CRAWL_REPLAY"])
        self._confirmed: WeakSet[Request] = WeakSet()
        crawler.signals.connect(self._response_downloaded, signals.response_downloaded)

    def count(self, request: Request, response: Response) -> None:
        if not self._is_replay:
            is_cached = self.is_unconfirmed(request, response)
            self.stats[CACHED_PAGES_STAT if is_cached else LIVE_PAGES_STAT] += 1

    def is_unconfirmed(self, request: Request, response: Response) -> bool:
        """Whether the response is from the cache, and the site has not said that it is current."""
        is_cached = "cached" in response.flags and not self._is_replay
        return is_cached and request not in self._confirmed

    def _response_downloaded(self, response: Response, request: Request) -> None:
        if "cached_response" in request.meta and response.status < 400:
            self._confirmed.add(request)
