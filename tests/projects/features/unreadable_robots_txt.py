from scrapy import Request, Spider

CRAWL_ROBOTS_PATIENCE = 0
RETRY_ENABLED = False


class Unsure(Spider):
    name = "it"

    async def start(self):
        yield Request("http://site.test/book/1", errback=self.failed)

    def parse(self, response):
        yield {"status": response.status}

    def failed(self, failure):
        yield {"error": str(failure.value)}
