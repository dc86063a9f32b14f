import sys

from scrapy import Spider

TWISTED_REACTOR_ENABLED = False


class Books(Spider):
    name = "it"
    start_urls = [
        "http://site.test/book/1",
        "http://site.test/redirect?to=http://other.test/book/2",
    ]

    def parse(self, response):
        yield {"url": response.url, "has_reactor": "twisted.internet.reactor" in sys.modules}
