from scrapy import Request, Spider
from scrapy.downloadermiddlewares.retry import get_retry_request

RETRY_HTTP_CODES = [500, 503, 429, 418]


class Retries(Spider):
    name = "it"

    async def start(self):
        for status in (500, 503, 429, 418):
            yield Request(f"http://site.test/flaky?status={status}")
        yield Request("http://site.test/flaky?status=200")
        yield Request("http://site.test/status?code=500", meta={"max_retry_times": 1})
        yield Request("http://site.test/status?code=418", meta={"dont_retry": True})

    def parse(self, response):
        if response.text == "not yet":
            yield get_retry_request(response.request, spider=self, reason="empty")
        else:
            yield {"url": response.url, "retries": response.meta["retry_times"]}
