"""Spiders that tests run with ``scrapy runspider``, outside any project."""

import asyncio
import json

import urllib3
from scrapy import Request, Spider, signals
from scrapy.http import HtmlResponse
from scrapy.utils.asyncio import call_later, is_asyncio_available
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import CancelledError, DeferredList


class Impatient(Spider):
    """Cancels its downloads of the paths in ``cancel``, and then downloads those in ``keep``."""

    async def start(self):
        cancelled = [Request(self.site + path) for path in self.cancel.split(",")]
        await self._all([self._cancel_soon(request) for request in cancelled])
        for path in self.keep.split(","):
            # A copy of a cancelled request, as a spider that retries by hand would make.
            request = cancelled[0].replace(url=self.site + path)
            response = await self.crawler.engine.download_async(request)
            leftovers = [*request.headers.getlist("X-Rule"), request.meta.get("proxy")]
            yield {"path": path, "status": response.status, "clean": not any(leftovers)}

    async def _cancel_soon(self, request):
        download = self.crawler.engine.download_async(request)
        try:
            if is_asyncio_available():
                await asyncio.wait_for(download, float(self.seconds))
            else:
                deferred = deferred_from_coro(download)
                call_later(float(self.seconds), deferred.cancel)
                await deferred
        except (TimeoutError, CancelledError):
            self.logger.info("Cancelled %s", request)

    async def _all(self, coroutines):
        if is_asyncio_available():
            await asyncio.gather(*coroutines)
        else:
            await DeferredList(map(deferred_from_coro, coroutines))


class PostPaging(Spider):
    """Pages through one URL by POST, and passes each response's whole meta on."""

    async def start(self):
        yield Request(self.url, method="POST", body="1")

    def parse(self, response):
        number = int(response.request.body)
        yield {"page": number}
        if number < 5:
            yield Request(self.url, method="POST", body=str(number + 1), meta=response.meta)


class WithMeta(Spider):
    """Requests one URL with the given meta. Yields its outcome, and what it saw of robots.txt."""

    async def start(self):
        self.robots_meta, self.sitemaps = [], []
        self.crawler.signals.connect(self._downloading, signals.request_reached_downloader)
        self.crawler.signals.connect(self._robots_parsed, signals.robots_parsed)
        yield Request(self.url, meta=json.loads(self.meta), errback=self._failed)

    def parse(self, response):
        yield {"outcome": response.status, "meta": self.robots_meta, "sitemaps": self.sitemaps}

    def _failed(self, failure):
        yield {"outcome": str(failure.value)}

    def _downloading(self, request):
        if request.url.endswith("/robots.txt"):
            self.robots_meta += list(request.meta)

    def _robots_parsed(self, robotparser):
        self.sitemaps += robotparser.rp.sitemaps


class ThreadedEngine:
    name = "threaded"

    async def fetch(self, request):
        reply = await asyncio.to_thread(urllib3.request, "GET", request.url)
        return HtmlResponse(request.url, body=reply.data)


class SlotWatcher(Spider):
    """Requests three pages with the given meta. Yields each one's latency and its slot's delay."""

    custom_settings = {"CRAWL_ENGINES": {ThreadedEngine: 50}}

    async def start(self):
        for number in range(3):
            yield Request(f"{self.site}/{number}", meta=json.loads(self.meta))

    def parse(self, response):
        slot = self.crawler.engine.downloader.slots[response.meta["download_slot"]]
        yield {"latency": response.meta["download_latency"], "delay": slot.delay}


class Pages(Spider):
    """Requests ten pages, and yields the URL of each."""

    async def start(self):
        for number in range(10):
            yield Request(f"{self.site}/{number}")

    def parse(self, response):
        yield {"url": response.url}
