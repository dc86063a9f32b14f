from scrapy import Spider

CLOSESPIDER_PAGECOUNT = 4


class Endless(Spider):
    name = "it"
    start_urls = ["http://site.test/chain?n=0"]

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
