"""Three ways to scrape one shop, none of them written with repairs in mind."""

import time

import scrapy
from itemloaders.processors import Identity, MapCompose, TakeFirst
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, Rule

from crawlplatform import TaskSpider


class Wine(scrapy.Item):
    url = scrapy.Field()
    name = scrapy.Field()
    price = scrapy.Field(input_processor=MapCompose(lambda text: float(text.strip("€ "))))
    region = scrapy.Field()
    image = scrapy.Field()
    grapes = scrapy.Field(output_processor=Identity())
    scraped_at = scrapy.Field()
    source = scrapy.Field()


class WineLoader(ItemLoader):
    default_item_class = Wine
    default_input_processor = MapCompose(lambda value: str(value).strip())
    default_output_processor = TakeFirst()


def read_wine(response):
    loader = WineLoader(response=response)
    loader.add_value("url", response.url)
    loader.add_value("scraped_at", time.time())
    loader.add_css("name", "h1.wine-name::text")
    loader.add_xpath("price", '//span[@class="price"]/text()')
    loader.add_css("image", "img.bottle::attr(src)")
    facts = loader.nested_css("table.facts")
    facts.add_xpath("region", './/td[@class="region"]/text()')
    facts.add_css("grapes", "li::text")
    return loader.load_item()


class Wines(scrapy.Spider):
    name = "wines"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield from response.follow_all(css="a.wine", callback=self.parse_wine)
        yield from response.follow_all(css="li.next a")

    def parse_wine(self, response):
        return read_wine(response)


class WinesByRules(CrawlSpider):
    name = "rules"
    rules = [
        Rule(LinkExtractor(restrict_css="li.next")),
        Rule(LinkExtractor(allow="/wine/"), read_wine),
    ]

    async def start(self):
        yield scrapy.Request(self.url)


class WinesById(TaskSpider):
    name = "ids"

    def requests_for(self, task):
        yield scrapy.Request(f"{self.url}wine/{task.key}", read_wine)
