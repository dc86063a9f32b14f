"""A spider that shows what a crawl through the proxy pool got, and what it counted."""

import json
from pathlib import Path

from scrapy import Request, Spider

from crawlplatform.context import context_of


class Fetching(Spider):
    """Fetches the comma-separated URLs, and writes the pool's stats to stats.json."""

    async def start(self):
        for url in self.urls.split(","):
            yield Request(url, errback=self.failed)

    def parse(self, response):
        yield {"url": response.url, "body": response.text}

    def failed(self, failure):
        yield {"url": failure.request.url, "error": str(failure.value)}

    def closed(self, reason):
        Path("stats.json").write_text(json.dumps(context_of(self.crawler).proxies.stats()))
