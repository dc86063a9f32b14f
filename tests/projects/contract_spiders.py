"""Spiders that use each of Scrapy's private parts that the platform uses, without the add-on.

Each probe yields its name and what it saw, or the exception that it raised.
"""

import asyncio
import logging
import sys
from types import SimpleNamespace
from unittest.mock import patch

from scrapy import Request, Spider, signals
from scrapy.core.downloader.handlers.http11 import HTTP11DownloadHandler
from scrapy.core.scheduler import Scheduler
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.extensions.feedexport import BlockingFeedStorage
from scrapy.pipelines import ItemPipelineManager
from scrapy.spiders import SitemapSpider
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler
from twisted.internet.defer import Deferred
from twisted.protocols.tls import TLSMemoryBIOProtocol

from crawlplatform import scrapy_internals as internals
from crawlplatform.domains import split_host
from crawlplatform.scrapy_internals import http_client, receiving


class Probes(Spider):
    custom_settings = {
        "RETRY_ENABLED": False,
        "CONCURRENT_REQUESTS_PER_DOMAIN": 1,
        "DOWNLOAD_DELAY": 0,
        "PLAYWRIGHT_MAX_CONTEXTS": 1,
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }

    async def start(self):
        for name in (name for name in vars(Probes) if name.startswith("probe_")):
            try:
                saw = await asyncio.wait_for(getattr(self, name)(), 20)
            except Exception as error:
                saw = repr(error)
            yield {"name": name.removeprefix("probe_"), "saw": saw}

    def download(self, path, **options):
        return self.crawler.engine.download_async(Request(self.site + path, **options))

    async def probe_hook_media_pipeline(self):
        seen = []

        def record(original, first, second, *more, **options):
            seen.append([type(first).__name__, type(second).__name__, *options])
            return original(first, second, *more, **options)

        [pipeline] = internals.local_media_pipelines(self.crawler)
        internals.hook_media_pipeline(pipeline, record, record)
        await pipeline.process_item({"file_urls": ["data:,content"]})
        return [*seen, pipeline.store.basedir]

    async def probe_component_without_library(self):
        seen = []
        logging.getLogger("scrapy.middleware").addFilter(
            lambda record: seen.append(internals.component_without_library(record))
        )
        images = {"ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1}}
        with patch.dict(sys.modules, PIL=None):
            ItemPipelineManager.from_crawler(Crawler(Spider, images))
        return ["Pillow" in each for each in seen if each]

    async def probe_add_scraper_room(self):
        internals.add_scraper_room(self.crawler, -(10**9))
        saw = [self.crawler.engine.needs_backout()]
        internals.add_scraper_room(self.crawler, 10**9)
        return [*saw, self.crawler.engine.needs_backout()]

    async def probe_set_selector(self):
        response = await self.download("/0")
        internals.set_selector(response, "stand-in")
        saw = [response.selector]
        internals.set_selector(response, None)
        return [*saw, response.css("title::text").get()]

    async def probe_pause_bodies_over(self):
        granted, sizes = Deferred(), asyncio.Queue()
        receiving.pause_bodies_over(10**5, lambda *call: sizes.put_nowait(call[2]) or granted)
        download = asyncio.ensure_future(self.download("/large"))
        size = await sizes.get()
        await asyncio.wait([download], timeout=0.2)
        was_paused = not download.done()
        granted.callback(None)
        return [size, was_paused, len((await download).body)]

    async def probe_is_closing(self):
        return internals.is_closing(self.crawler)

    async def probe_wake_engine(self):
        await asyncio.sleep(0.1)
        asked = asyncio.ensure_future(self.crawler.signals.wait_for(signals.scheduler_empty))
        await asyncio.sleep(0)
        internals.wake_engine(self.crawler)
        for _ in range(20):
            await asyncio.sleep(0)
        return asked.done()

    async def probe_add_concurrency(self):
        engine, limit = self.crawler.engine, self.settings.getint("CONCURRENT_REQUESTS")
        download = asyncio.ensure_future(self.download("/0"))
        await self.crawler.signals.wait_for(signals.request_reached_downloader)
        before = engine.needs_backout()
        internals.add_concurrency(self.crawler, 1 - limit)
        after = engine.needs_backout()
        internals.add_concurrency(self.crawler, limit - 1)
        await download
        return [before, after]

    async def probe_downloader_slot(self):
        slot = internals.downloader_slot(self.crawler, Request(self.site))
        before = slot.lastseen
        await self.download("/0")
        return [slot.concurrency, slot.delay, len(slot.active), slot.lastseen > before]

    async def probe_cancelled_downloads(self):
        sent, queued = Request(f"{self.site}/slow"), Request(f"{self.site}/unsent")
        download = self.crawler.engine.download_async
        tasks = [asyncio.ensure_future(download(sent))]
        while not internals.is_transferring(self.crawler, sent):
            await asyncio.sleep(0)
        tasks.append(asyncio.ensure_future(download(queued)))
        await self.crawler.signals.wait_for(signals.request_reached_downloader)
        saw = [internals.is_in_progress(self.crawler, sent)]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        saw.append(internals.is_transferring(self.crawler, sent))
        internals.unqueue_download(self.crawler, queued)
        await self.download("/0")
        return [*saw, internals.is_transferring(self.crawler, sent)]

    async def probe_hooks(self):
        calls, done = [], asyncio.Future()

        def hook(name):
            def call(original, *arguments):
                calls.append([name, *(type(each).__name__ for each in arguments)])
                result = original(*arguments)
                if name == "downloader_output":
                    result.addCallback(lambda _: done.set_result(calls[:]))
                return result

            return call

        def callback(response):
            yield Request(response.url)  # a duplicate, which is not sent

        await asyncio.sleep(0.1)  # for the earlier probes' items
        for name in (
            "direct_downloads",
            "downloader_middlewares",
            "downloader_output",
            "callbacks",
            "spider_output",
        ):
            getattr(internals, f"hook_{name}")(self.crawler, hook(name))
        await self.download("/0")
        self.crawler.engine.crawl(Request(f"{self.site}/1", callback))
        return await done

    async def probe_hook_download_handlers(self):
        seen = []

        def record(original, request):
            seen.append("User-Agent" in request.headers)  # so the middlewares have run
            return original(request)

        internals.hook_download_handlers(self.crawler, record)
        await self.download("/0")
        return seen[:]

    async def probe_hook_http11_requests(self):
        def redirect_to_proxy(original, request):
            if "hooked" not in request.url:
                return original(request)
            request.meta["proxy"], request.headers["X-Hook"] = self.site, "1"
            try:
                return original(request)
            finally:
                del request.meta["proxy"], request.headers["X-Hook"]

        internals.hook_http11_requests(redirect_to_proxy)
        request = Request(f"{self.site}/hooked", meta={"proxy": None})
        return (await self.crawler.engine.download_async(request)).text

    async def probe_metered_pool(self):
        sent, received = [], []

        class Meter:
            on_sent, on_received = sent.append, received.append

        internals.hook_http11_requests(
            lambda original, request: original(request, request.meta.get("meter"))
        )
        request = Request(f"{self.site}/large", meta={"meter": Meter})
        response = await self.crawler.engine.download_async(request)
        return [0 < sum(sent) < 1000, 0 < sum(received) - len(response.body) < 1000]

    async def probe_proxy_from_environment(self):
        response = await self.crawler.engine.download_async(Request("http://proxied.test/"))
        return response.meta.get(internals.PROXY_FROM_ENVIRONMENT)

    async def probe_tunnel_errors(self):
        try:
            await self.crawler.engine.download_async(Request("https://proxied.test/"))
        except Exception as error:
            return [internals.is_tunnel_error(error), internals.is_tunnel_login_error(error)]

    async def probe_split_cookie_domains_with(self):
        hosts, split = [], cookies._split_domain
        internals.split_cookie_domains_with(lambda host: hosts.append(host) or split_host(host))
        await self.download("/cookie")
        internals.split_cookie_domains_with(split)
        return hosts[:1]

    async def probe_keep_cookie_bytes(self):
        internals.keep_cookie_bytes()
        await self.download("/latin-cookie", meta={"cookiejar": "bytes"})
        response = await self.download("/0", meta={"cookiejar": "bytes"})
        return response.request.headers["Cookie"].decode("latin-1")

    async def probe_read_replies_tolerantly(self):
        http_client.read_replies_tolerantly()
        download = self.crawler.engine.download_async
        chunked, reset = [await download(Request(self.raw + each)) for each in ("/odd", "/reset")]
        [cut] = await asyncio.gather(download(Request(f"{self.raw}/cut")), return_exceptions=True)
        return [chunked.text, chunked.protocol, reset.flags, type(cut).__name__]

    async def probe_wrap_tls_policy(self):
        policies = []
        http_client.wrap_tls_policy(lambda policy, _: policies.append(policy) or policy)
        for verifies in (False, True):
            HTTP11DownloadHandler(Crawler(Spider, {"DOWNLOAD_VERIFY_CERTIFICATES": verifies}))
        [policy] = policies
        protocol = TLSMemoryBIOProtocol(SimpleNamespace(wrappedFactory=None), None)
        first, second = (
            policy.creatorForNetloc(b"a.test", 443).clientConnectionForTLS(protocol).get_context()
            for _ in range(2)
        )
        return first is not second

    async def probe_restore_start_requests(self):
        internals.restore_start_requests()
        [request] = SitemapSpider("any", sitemap_urls=[f"{self.site}/sitemap.xml"]).start_requests()
        response = await self.crawler.engine.download_async(request)
        return [each.url for each in request.callback(response)]

    async def probe_playwright_config(self):
        return list(vars(ScrapyPlaywrightDownloadHandler(self.crawler).config))

    async def probe_start_playwright(self):
        handler = ScrapyPlaywrightDownloadHandler(self.crawler)
        starts = [
            internals.start_playwright_driver(handler),
            internals.start_playwright_browser(handler),
        ]
        for start in starts:
            start.close()  # running it would launch a process
        return [asyncio.iscoroutine(start) for start in starts]

    async def probe_lift_playwright_context_limit(self):
        handler = ScrapyPlaywrightDownloadHandler(self.crawler)
        before = hasattr(handler, "context_semaphore")
        internals.lift_playwright_context_limit(handler)
        return [before, hasattr(handler, "context_semaphore")]


class SkippingScheduler(Scheduler):
    def open(self, spider):
        internals.skip_start(self.crawler)
        return super().open(spider)


class FailingPipeline:
    def process_item(self, item):
        return item

    def close_spider(self):
        raise RuntimeError("pipeline")


class FailingStorage(BlockingFeedStorage):
    def __init__(self, uri, *, feed_options=None):
        pass

    def _store_in_thread(self, file):
        raise RuntimeError("storage")


class OwnStart(Spider):
    """Its ``start()`` is run by the spider itself, and three parts fail in ways that are logged."""

    custom_settings = {
        "SCHEDULER": SkippingScheduler,
        "ITEM_PIPELINES": {FailingPipeline: 1},
        "FEED_STORAGES": {"broken": FailingStorage},
    }

    @classmethod
    def update_settings(cls, settings):
        super().update_settings(settings)
        feeds = settings.getdict("FEEDS") | {"broken://items": {"format": "json"}}
        settings.set("FEEDS", feeds, 100)

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.opened, signals.spider_opened)
        internals.mask_logged_settings()
        for name in internals.ERROR_LOGGERS:
            logging.getLogger(name).addFilter(print_source)
        return spider

    async def opened(self):
        async for output in await internals.start_output(self.crawler):
            await internals.process_start_item(self.crawler, output)
        raise RuntimeError("handler")

    async def start(self):
        yield {"from": "start"}


def print_source(record):
    if source := internals.source_of_error(record):
        logging.getLogger("probe").warning("source: %s", source.name)
    return True
