import json
from collections import Counter
from pathlib import Path

from scrapy import Request, Spider, signals
from scrapy.exceptions import DontCloseSpider

EXTENSIONS = {f"{__name__}.SignalCounter": 500}
COUNTED = """engine_started spider_opened spider_closed spider_error request_scheduled
request_dropped request_reached_downloader request_left_downloader headers_received
response_downloaded response_received item_scraped robots_parsed"""


class SignalCounter:
    @classmethod
    def from_crawler(cls, crawler):
        extension = cls()
        for name in COUNTED.split():
            crawler.signals.connect(extension.counter(name), getattr(signals, name), weak=False)
        crawler.signals.connect(extension.write, signals.engine_stopped)
        return extension

    def __init__(self):
        self.counts = Counter()

    def counter(self, name):
        return lambda: self.counts.update([name])

    def write(self):
        Path("signals.json").write_text(json.dumps(self.counts, sort_keys=True))


class Batches(Spider):
    """Takes its next page only when it has nothing else to do."""

    name = "it"
    start_urls = ["http://site.test/book/1"]
    left = [2, 3]

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    def idle(self):
        if self.left:
            self.crawler.engine.crawl(Request(f"http://site.test/book/{self.left.pop()}"))
            raise DontCloseSpider

    def parse(self, response):
        self.crawler.stats.inc_value("books/seen")
        yield {"url": response.url}
        yield Request("http://site.test/book/3")

    def closed(self, reason):
        Path("reason.txt").write_text(reason)
