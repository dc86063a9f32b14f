"""Spiders for the frontier."""

import os
from decimal import Decimal

import scrapy
from scrapy_redis.spiders import RedisSpider

from mishaps.spiders import crawling


class Fragile(crawling.Follow):
    """A page's title can ask it to die, to grow, or to make a request that cannot be queued."""

    name = "fragile"
    hoard = []

    def parse(self, response):
        title = response.css("title::text").get()
        if title == "poison":
            os._exit(1)
        if title == "heavy":
            self.hoard.append(bytearray(b"x") * 200 * 2**20)
        if title == "odd":
            yield response.follow("/lambda", lambda response: None)
        yield from super().parse(response)


class Member(scrapy.Spider):
    """Logs in, and asks for each of ``count`` pages twice on purpose."""

    name = "member"

    async def prepare_attempt(self):
        await self.crawler.engine.download_async(scrapy.Request(f"{self.url}/login"))

    async def start(self):
        yield {"from": "start"}
        for number in list(range(int(self.count))) * 2:
            url, extras = f"{self.url}/{number}", {"price": Decimal("1.10")}
            yield scrapy.Request(url, cb_kwargs=extras, dont_filter=True)

    def parse(self, response, price):
        yield {"title": response.css("title::text").get(), "price": price * 2}


class Listed(RedisSpider):
    name = "listed"
    custom_settings = {
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        "MAX_IDLE_TIME_BEFORE_CLOSE": 2,
    }
    parse = crawling.Follow.parse
