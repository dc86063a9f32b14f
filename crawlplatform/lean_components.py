"""Two components of Scrapy's that the built-in project replaces, since each costs 2% of a crawl."""

from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter
from scrapy.statscollectors import MemoryStatsCollector


class QuietLogFormatter(LogFormatter):
    """Builds no DEBUG record for each page and item, unless LOG_LEVEL would show it."""

    is_debugging = True

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        formatter = cls()
        formatter.is_debugging = crawler.settings["LOG_LEVEL"] != "INFO"
        return formatter

    def crawled(self, *arguments: Any) -> Any:
        return super().crawled(*arguments) if self.is_debugging else None

    def scraped(self, *arguments: Any) -> Any:
        return super().scraped(*arguments) if self.is_debugging else None


class PlainStatsCollector(MemoryStatsCollector):
    """Scrapy's intercepts every attribute, only to warn about a deprecated argument."""

    __getattribute__ = object.__getattribute__
