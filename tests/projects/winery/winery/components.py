"""These stand for a user's own systems. They write to the file in the setting LEDGER."""

from pathlib import Path

from scrapy import signals


def append(crawler, line):
    with Path(crawler.settings["LEDGER"]).open("a") as file:
        print(crawler.settings["CRAWL_JOB_ID"], line, file=file)


class Ledger:
    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.crawler = crawler
        return pipeline

    def process_item(self, item):
        append(self.crawler, "item")
        item["source"] = "winery"
        return item


class Notifier:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(lambda: append(crawler, "end"), signals.spider_closed, weak=False)
        return cls()
