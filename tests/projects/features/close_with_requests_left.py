from scrapy import Request, Spider

CLOSESPIDER_ITEMCOUNT = 1
CONCURRENT_REQUESTS = 1
DOWNLOAD_DELAY = 0.3


class Stops(Spider):
    """Closes with requests left to send, whose errbacks must not be called."""

    name = "it"

    async def start(self):
        for number in range(30):
            yield Request(f"http://site.test/echo?{number}", errback=self.failed)

    def parse(self, response):
        yield {"fetched": response.url}

    def failed(self, failure):
        yield {"failed": failure.request.url}
