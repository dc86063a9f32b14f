from scrapy import Spider
from scrapy.exceptions import CloseSpider


class Stops(Spider):
    name = "it"
    start_urls = ["http://site.test/chain?n=0"]

    def parse(self, response):
        yield {"url": response.url}
        if response.meta["depth"] == 2:
            raise CloseSpider("enough")
        yield from response.follow_all(css="a")
