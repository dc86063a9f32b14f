from scrapy import Request, Spider


class Jars(Spider):
    name = "it"

    async def start(self):
        for jar in ("ann", "bob"):
            url = f"http://site.test/cookie?who={jar}"
            yield Request(url, self.with_cookie, cookies={"lang": jar}, meta={"cookiejar": jar})

    def with_cookie(self, response):
        jar = {"cookiejar": (who := response.meta["cookiejar"])}
        yield Request(f"http://site.test/echo?{who}", meta=jar)
        yield Request(f"http://site.test/echo?bare-{who}", meta=jar | {"dont_merge_cookies": True})
        yield Request(f"http://other.test/echo?away-{who}", meta=jar)

    def parse(self, response):
        yield {"url": response.url, "cookie": response.json()["cookie"]}
