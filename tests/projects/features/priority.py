from scrapy import Request, Spider

CONCURRENT_REQUESTS = 1


class Ordered(Spider):
    name = "it"
    start_urls = ["http://site.test/"]

    def parse(self, response):
        """All are queued in one step, so that only the scheduler decides their order."""
        for number, priority in enumerate([0, 5, -1, 5, 0, 9, 0]):
            url = f"http://site.test/echo?{number}"
            self.crawler.engine.crawl(Request(url, self.echo, priority=priority))

    def echo(self, response):
        yield {"url": response.url}
