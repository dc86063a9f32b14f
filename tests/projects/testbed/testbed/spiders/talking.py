"""Spiders that give readers something to read."""

import asyncio
from itertools import count

import scrapy


class Chatty(scrapy.Spider):
    """Logs a line and yields an item five times a second, until it is cancelled."""

    name = "chatty"

    async def start(self):
        for number in count():
            self.logger.warning("line %d", number)
            yield {"number": number}
            await asyncio.sleep(0.2)


class Bulky(scrapy.Spider):
    """Yields ``megabytes`` of items, which is more than a connection's buffers hold."""

    name = "bulky"
    megabytes = "12"

    async def start(self):
        for number in range(int(self.megabytes) * 100):
            yield {"number": number, "text": "x" * 10_000}
