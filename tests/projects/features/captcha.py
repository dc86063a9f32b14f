from scrapy import Request, Spider


class Blocked(Spider):
    name = "it"

    async def start(self):
        meta = {"handle_httpstatus_all": True}
        yield Request("http://site.test/captcha", errback=self.failed, meta=meta)

    def parse(self, response):
        yield {"status": response.status}

    def failed(self, failure):
        yield {"error": str(failure.value)}
