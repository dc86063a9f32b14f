"""Spiders for jobs that use a shared frontier."""

import os
from decimal import Decimal

import scrapy
from scrapy.exceptions import DropItem
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider
from scrapy_redis.spiders import RedisSpider

from testbed.spiders import crawling


class FaultyPages(crawling.Follow):
    """Crashes, allocates 200 MB or yields an unserializable request, depending on the title."""

    name = "faulty_pages"
    allocated = []

    def parse(self, response):
        title = response.css("title::text").get()
        if title == "poison":
            os._exit(1)
        if title == "large":
            self.allocated.append(bytearray(b"x") * 200 * 2**20)
        if title == "lambda":
            yield response.follow("/lambda", lambda response: None)
        yield from super().parse(response)


class LogsIn(scrapy.Spider):
    """Logs in, and deliberately requests each of ``count`` pages twice."""

    name = "logs_in"

    async def prepare_attempt(self):
        await self.crawler.engine.download_async(scrapy.Request(f"{self.url}/login"))

    async def start(self):
        yield {"from": "start"}
        for number in list(range(int(self.count))) * 2:
            url, extras = f"{self.url}/{number}", {"price": Decimal("1.10")}
            yield scrapy.Request(url, cb_kwargs=extras, dont_filter=True)

    def parse(self, response, price):
        yield {"title": response.css("title::text").get(), "price": price * 2}


class RedisList(RedisSpider):
    name = "redis_list"
    custom_settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "MAX_IDLE_TIME_BEFORE_CLOSE": 2,
    }
    parse = crawling.Follow.parse


class DropDuplicates:
    def open_spider(self):
        self.seen = set()

    def process_item(self, item):
        if item["title"] in self.seen:
            raise DropItem("seen")
        self.seen.add(item["title"])
        return item


class CrawlRules(CrawlSpider):
    name = "crawl_rules"
    custom_settings = {"ITEM_PIPELINES": {DropDuplicates: 1}}
    rules = [Rule(callback="parse_page", follow=True)]

    async def start(self):
        yield scrapy.Request(self.url)

    def parse_page(self, response):
        yield {"title": response.css("title::text").get()}


class SitemapPages(SitemapSpider):
    name = "sitemap_pages"
    parse = CrawlRules.parse_page

    def __init__(self, url):
        super().__init__(sitemap_urls=[url])


class SavesFiles(scrapy.Spider):
    """For each of the pages /0, /1..., downloads a file from another domain."""

    name = "saves_files"
    custom_settings = {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }
    start = crawling.Many.start

    def parse(self, response):
        yield {"file_urls": [response.url.replace("127.0.0.1", "localhost") + ".png"]}
