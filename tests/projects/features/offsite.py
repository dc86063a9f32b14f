from scrapy import Request, Spider

URLLENGTH_LIMIT = 100


class OnSite(Spider):
    name = "it"
    allowed_domains = ["127.0.0.1"]
    start_urls = ["http://site.test/"]

    def parse(self, response):
        yield Request("http://site.test/book/1", self.book)
        yield Request(f"http://site.test/book/1?{'long' * 30}", self.book)
        yield Request("http://other.test/book/2", self.book)
        yield Request("http://site.test/redirect?to=http://other.test/book/3", self.book)

    def book(self, response):
        yield {"url": response.url}
