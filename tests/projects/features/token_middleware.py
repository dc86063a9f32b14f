from scrapy import Request, Spider

DOWNLOADER_MIDDLEWARES = {f"{__name__}.Token": 543}
ROBOTSTXT_OBEY = False
CONCURRENT_REQUESTS = 1


class Token:
    """Makes a request of its own before it lets one through."""

    @classmethod
    def from_crawler(cls, crawler):
        middleware = cls()
        middleware.crawler = crawler
        return middleware

    async def process_request(self, request):
        if "token" not in request.url:
            reply = await self.crawler.engine.download_async(Request("http://site.test/echo?token"))
            request.headers["Authorization"] = f"Bearer {len(reply.body)}"


class Pages(Spider):
    name = "it"
    start_urls = ["http://site.test/echo?1", "http://site.test/echo?2"]

    def parse(self, response):
        yield response.json()
