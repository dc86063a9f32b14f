"""The spiders of the eggs that these tests deploy. They use only public names."""

import os
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import scrapy
from scrapy_redis.spiders import RedisSpider

import crawlplatform


@dataclass
class Offer:
    price: Decimal


# One value of each type that a request on a frontier can hold.
EVERY_TYPE = [
    *(None, True, 1, 0.5, "é", b"\xff", (1, 2), {3}, {4: "four"}, {"$": "dollar"}),
    *(Offer(Decimal("1.10")), date(2026, 1, 2), datetime(2026, 1, 2, 3, 4, tzinfo=UTC)),
]


def item_for(response):
    return {"title": response.css("title::text").get(), "runtime": crawlplatform.__version__}


class Catalogue(scrapy.Spider):
    """Follows every link, and fails any request that did not arrive exactly as it was made."""

    name = "catalogue"
    custom_settings = {"DEFAULT_REQUEST_HEADERS": {"Runtime": crawlplatform.__version__}}

    async def start(self):
        yield scrapy.Request(f"{self.url}/0", self.parse_page, cb_kwargs={"values": EVERY_TYPE})

    def parse_page(self, response, values):
        assert repr(values) == repr(EVERY_TYPE)
        yield item_for(response)
        for link in response.css("a::attr(href)").getall():
            yield response.follow(link, self.parse_page, cb_kwargs={"values": values})


class Lookup(crawlplatform.TaskSpider):
    name = "lookup"

    def requests_for(self, task):
        yield scrapy.Request(f"{self.url}/{task.key}")

    def parse(self, response):
        yield item_for(response) | response.meta["crawl_task"].data


class Listed(RedisSpider):
    name = "listed"
    custom_settings = {"MAX_IDLE_TIME_BEFORE_CLOSE": 1}

    def parse(self, response):
        yield item_for(response)


class Member(scrapy.Spider):
    """Sends its secret to the site."""

    name = "member"

    async def start(self):
        yield scrapy.Request(f"{self.url}/0", headers={"Password": os.environ["SHOP_PASSWORD"]})

    def parse(self, response):
        yield item_for(response)
