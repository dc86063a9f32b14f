import asyncio

from scrapy import Spider

CLOSESPIDER_TIMEOUT = 1
ROBOTSTXT_OBEY = False


class Waits(Spider):
    name = "it"

    async def start(self):
        await asyncio.Event().wait()
        yield {"never": True}
