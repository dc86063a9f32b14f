from scrapy import Request, Spider

DEFAULT_REQUEST_HEADERS = {"Accept": "application/json", "X-Default": "1"}
REFERRER_POLICY = "same-origin"


class Headers(Spider):
    name = "it"
    start_urls = ["http://site.test/book/1"]

    def parse(self, response):
        own = {"User-Agent": "own-bot", "X-Default": None, "X-Twice": ["a", "b"]}
        yield Request("http://site.test/echo?own", self.echo, headers=own)
        yield Request("http://other.test/echo?away", self.echo)
        yield Request("http://other.test/echo?told", self.echo, meta={"referrer_policy": "origin"})

    def echo(self, response):
        yield {"url": response.url, "headers": dict(response.request.headers.to_unicode_dict())}
