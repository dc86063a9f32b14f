from scrapy import Request, Spider

REDIRECT_MAX_TIMES = 3


class Redirects(Spider):
    name = "it"

    async def start(self):
        site, secret = "http://site.test", {"Authorization": "Bearer 1", "X-Kept": "1"}
        yield Request(f"{site}/redirect?to=/redirect?to=/book/1")
        yield Request(f"{site}/redirect?to=http://other.test/echo", headers=secret)
        yield Request(f"{site}/redirect?to=https://site.test/echo")
        yield Request(f"{site}/redirect?status=307&to=/echo?kept", method="POST", body="a=1")
        yield Request(f"{site}/redirect?status=303&to=/echo?dropped", method="POST", body="a=1")
        yield Request(f"{site}/redirect?to=/book/3", meta={"handle_httpstatus_list": [302]})
        yield Request(f"{site}/refresh")
        yield Request(f"{site}/loop", dont_filter=True, errback=self.failed)

    def parse(self, response):
        trail = [response.meta.get(key) for key in ("redirect_urls", "redirect_reasons")]
        yield {"url": response.url, "status": response.status, "trail": trail}

    def failed(self, failure):
        yield {"failed": str(failure.value)}
