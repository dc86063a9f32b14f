from scrapy import Spider

CLOSESPIDER_ERRORCOUNT = 1


class Fails(Spider):
    name = "it"
    start_urls = ["http://site.test/chain?n=0"]

    def parse(self, response):
        yield {"inverse": 1 / (2 - response.meta["depth"])}
        yield from response.follow_all(css="a")
