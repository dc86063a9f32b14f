"""Spiders that get huge pages, for tests/crawlplatform/large_pages/test_extension.py."""

import scrapy
from scrapy.http import HtmlResponse

from crawlplatform.context import CrawlContext


class Titles(scrapy.Spider):
    """Gives the title of /huge. With ``direct``, it first downloads that path, like a pipeline."""

    direct = ""

    async def start(self):
        if self.direct:
            await self.crawler.engine.download_async(scrapy.Request(self.url + self.direct))
        yield scrapy.Request(f"{self.url}/huge")

    def parse(self, response):
        yield {"title": response.css("title::text").get()}


class Rewriting:
    """Replaces /old with a request that has none of its meta, and gives responses its own class."""

    class Page(HtmlResponse):
        pass

    def process_request(self, request):
        if request.url.endswith("/old"):
            return scrapy.Request(request.url.replace("/old", "/huge"))
        return None

    def process_response(self, request, response):
        return response.replace(cls=self.Page) if request.url.endswith("/huge") else response


class RewrittenTitles(Titles):
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Rewriting: 500}}


class EarlyDownload(scrapy.Spider):
    """Downloads /huge as it opens, and says whether that still takes room afterwards."""

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
        return spider

    async def opened(self):
        self.request = scrapy.Request(f"{self.url}/huge")
        self.response = await self.crawler.engine.download_async(self.request)

    async def start(self):
        takes_room = self.crawler.get_addon(CrawlContext).bodies.holds(self.request)
        yield {"status": self.response.status, "takes_room": takes_room}
