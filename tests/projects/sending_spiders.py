"""Spiders whose requests leave late, for tests/crawlplatform/throttle/test_sending.py."""

import time

import scrapy


class Pages(scrapy.Spider):
    """Fetches /0, /1... and blocks the reactor for ``block`` seconds as /1 starts to download."""

    block = 0

    async def start(self):
        self.crawler.signals.connect(self.reached, scrapy.signals.request_reached_downloader)
        for number in range(int(self.count)):
            yield scrapy.Request(f"{self.url}/{number}", priority=-number)

    def reached(self, request):
        if request.url.endswith("/1"):
            time.sleep(float(self.block))

    def parse(self, response):
        yield {"url": response.url}
