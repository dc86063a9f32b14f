from scrapy import Request, Spider, signals
from scrapy.exceptions import StopDownload

RETRY_ENABLED = False


class Limited(Spider):
    name = "it"

    async def start(self):
        self.crawler.signals.connect(self.stop_early, signals.headers_received)
        for path, meta in {
            "book/1": {"download_maxsize": 10},
            "book/2": {"headers_only": True},
            "cut-off?fails": {},
            "cut-off?allowed": {"download_fail_on_dataloss": False},
        }.items():
            yield Request(f"http://site.test/{path}", errback=self.failed, meta=meta)

    def stop_early(self, request):
        if request.meta.get("headers_only"):
            raise StopDownload(fail=False)

    def parse(self, response):
        yield {"url": response.url, "flags": response.flags}

    def failed(self, failure):
        yield {"url": failure.request.url, "error": failure.type.__name__}
