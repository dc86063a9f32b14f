import asyncio

from scrapy import Request, Spider
from scrapy.utils.defer import maybe_deferred_to_future

CONCURRENT_REQUESTS = 2


class Inline(Spider):
    name = "it"

    async def start(self):
        yield {"from": "start", "first": await self.title(1)}
        await asyncio.sleep(0.01)
        yield Request("http://site.test/")

    async def parse(self, response):
        yield {"titles": await asyncio.gather(*map(self.title, range(1, 7)))}
        yield {"in_thread": await asyncio.to_thread(len, response.body)}
        yield Request("http://site.test/echo", self.returns_a_list)

    async def returns_a_list(self, response):
        download = self.crawler.engine.download(Request("http://site.test/redirect?to=/book/2"))
        return [{"redirected": (await maybe_deferred_to_future(download)).url}]

    async def title(self, number):
        request = Request(f"http://site.test/book/{number}")
        return (await self.crawler.engine.download_async(request)).css("h1::text").get()
