"""Spiders that make no requests. Most of them fail."""

import atexit
import ctypes
import gzip
import os
import threading

import scrapy


class Counting(scrapy.Spider):
    name = "counting"
    count = "1"

    async def start(self):
        for number in range(int(self.count)):
            yield {"number": number}


class Exits(scrapy.Spider):
    name = "exits"

    async def start(self):
        print("last words")
        os._exit(int(self.code))
        yield


class Segfaults(scrapy.Spider):
    name = "segfaults"

    async def start(self):
        yield ctypes.string_at(0)


class BadInit(scrapy.Spider):
    name = "bad_init"

    def __init__(self, **_):
        raise ValueError("no county was given")


class BadStart(scrapy.Spider):
    name = "bad_start"

    async def start(self):
        yield {"first": True}
        raise FileNotFoundError("seeds.txt")


class BadOpening(Counting):
    name = "bad_opening"

    @classmethod
    def from_crawler(cls, crawler, **kwargs):
        spider = super().from_crawler(crawler, **kwargs)
        crawler.signals.connect(spider.log_in, scrapy.signals.spider_opened)
        return spider

    def log_in(self):
        raise PermissionError("wrong password")


class MissingPipeline(Counting):
    name = "missing_pipeline"
    custom_settings = {"ITEM_PIPELINES": {"testbed.nowhere.Pipeline": 1}}


class FailingPipeline:
    def process_item(self, item):
        raise ConnectionError("the warehouse is down")


class BadPipeline(Counting):
    name = "bad_pipeline"
    custom_settings = {"ITEM_PIPELINES": {FailingPipeline: 1}}


class FailingFlushPipeline:
    def close_spider(self):
        raise ConnectionError("the last batch was not written")


class BadFlush(Counting):
    name = "bad_flush"
    custom_settings = {"ITEM_PIPELINES": {FailingFlushPipeline: 1}}


class BadFeed(Counting):
    name = "bad_feed"
    custom_settings = {"FEEDS": {"/dev/null/items.jsonl": {"format": "jsonlines"}}}


class OneHugeItem(scrapy.Spider):
    name = "one_huge_item"

    async def start(self):
        for size in (1, 5_000_000, 2):
            yield {"text": "x" * size}


class DescribesProcess(scrapy.Spider):
    """Yields its process's environment, command line, open ports and some settings."""

    name = "describes_process"
    custom_settings = {"ADDONS": {}, "TELNETCONSOLE_ENABLED": True, "JOBDIR": "state"}

    async def start(self):
        import psutil

        process = psutil.Process()
        yield {
            "environment": dict(os.environ),
            "command": process.cmdline(),
            "listening": [c.laddr for c in process.net_connections() if c.status == "LISTEN"],
            "addons": [type(addon).__name__ for addon in self.crawler.addons.addons],
            "jobdir": self.settings["JOBDIR"],
            "password": self.settings["FTP_PASSWORD"],
            "argument": getattr(self, "argument", None),
        }


class UnknownFeed(Counting):
    name = "unknown_feed"
    custom_settings = {"FEEDS": {"carrier-pigeon://loft": {"format": "jsonlines"}}}


class BadClosing(Counting):
    name = "bad_closing"

    def closed(self, reason):
        raise ConnectionError("the upload failed")


class UnclosedFiles(Counting):
    """Leaves open files, an atexit handler, a thread and a finalizer for the interpreter's exit."""

    name = "unclosed_files"

    async def start(self):
        self.plain = open(f"{self.folder}/plain", "w")  # noqa: PTH123, SIM115
        self.packed = gzip.open(f"{self.folder}/packed", "wt")  # noqa: SIM115
        atexit.register(self.plain.write, " atexit")
        threading.Timer(0.5, self.plain.write, [" thread"]).start()
        for file in (self.plain, self.packed):
            file.write("written")
        yield {"number": 0}
