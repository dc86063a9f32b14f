from scrapy import Request, Spider

DOWNLOAD_DELAY = 0.02
DOWNLOAD_SLOTS = {"slow": {"concurrency": 1, "delay": 0.05}}
AUTOTHROTTLE_ENABLED = True
AUTOTHROTTLE_START_DELAY = 0.2
AUTOTHROTTLE_MAX_DELAY = 0.1


class Throttled(Spider):
    name = "it"

    async def start(self):
        yield Request("http://site.test/book/1")
        yield Request("http://site.test/book/2", meta={"download_slot": "slow"})

    def parse(self, response):
        slot = self.crawler.engine.downloader.slots[response.meta["download_slot"]]
        yield {"slot": response.meta["download_slot"], "adjusted": slot.delay <= 0.1}
