from scrapy import Spider


class Bare(Spider):
    name = "it"
    start_urls = ["http://site.test/echo", "http://site.test/private"]

    def parse(self, response):
        yield {"url": response.url}
