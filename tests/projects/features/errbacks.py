from scrapy import Request, Spider

RETRY_TIMES = 1


class Errbacks(Spider):
    name = "it"

    async def start(self):
        paths = ("status?code=404", "status?code=403", "status?code=500", "hang", "drop")
        for path in paths:
            meta = {"download_timeout": 1, "dont_retry": True} if path == "hang" else {}
            url = f"http://site.test/{path}"
            yield Request(url, errback=self.failed, meta=meta, cb_kwargs={"path": path})
        url, meta = "gopher://127.0.0.1/", {"dont_obey_robotstxt": True}
        yield Request(url, errback=self.failed, meta=meta, cb_kwargs={"path": "gopher"})

    def failed(self, failure):
        yield {"path": failure.request.cb_kwargs["path"], "error": failure.type.__name__}
        if failure.request.url.endswith("404"):
            yield Request("http://site.test/book/1")

    def parse(self, response):
        yield {"fallback": response.url}
        yield Request(
            "http://site.test/private", errback=self.failed, cb_kwargs={"path": "private"}
        )
