from scrapy import Request, Spider

HTTPCACHE_ENABLED = True
ROBOTSTXT_OBEY = False


class Twice(Spider):
    name = "it"
    start_urls = ["http://site.test/book/1"]

    def parse(self, response):
        yield Request(response.url, self.again, dont_filter=True)
        yield Request(response.url, self.again, dont_filter=True, meta={"dont_cache": True})

    def again(self, response):
        yield {"flags": response.flags}
