from scrapy import Request, Spider
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import TextResponse

DOWNLOADER_MIDDLEWARES = {
    "scrapy.downloadermiddlewares.retry.RetryMiddleware": None,
    f"{__name__}.RetryEmpty": 550,
    f"{__name__}.Rewrite": 543,
}


class RetryEmpty(RetryMiddleware):
    def process_response(self, request, response):
        return self._retry(request, "empty") if response.body == b"not yet" else response


class Rewrite:
    def process_request(self, request, spider):
        request.headers["X-Spider"] = spider.name
        if request.url.endswith("/old"):
            return request.replace(url="http://site.test/echo?new")
        if request.url.endswith("/skipped"):
            raise IgnoreRequest
        if request.url.endswith("/local"):
            return TextResponse(request.url, body=b"made here")
        return None

    async def process_response(self, request, response):
        return response.replace(body=response.body.upper())

    def process_exception(self, request, exception):
        return TextResponse(request.url, body=type(exception).__name__.encode())


class Pages(Spider):
    name = "it"

    async def start(self):
        for path in ("old", "skipped", "local", "drop", "flaky?status=200"):
            yield Request(f"http://site.test/{path}")

    def parse(self, response):
        yield {"url": response.url, "text": response.text}
