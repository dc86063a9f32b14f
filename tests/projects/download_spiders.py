"""Spiders that report what became of each request that a test gives them."""

import json
import threading
from pathlib import Path

from scrapy import Request, Spider
from scrapy.utils.asyncio import create_looping_call

from crawlplatform import settings as built_in
from crawlplatform.archive.folder import Folder
from crawlplatform.archive.writer import ArchiveWriter
from crawlplatform.context import context_of
from crawlplatform.engines.selection import engine_of
from crawlplatform.errors import describe
from crawlplatform.scrapy_internals import wake_engine


class Fetcher(Spider):
    """Fetches the URLs in ``plan`` one after another. Each step is a URL, or [URL, meta]."""

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        if folder := arguments.get("record_to"):
            crawler.settings.set("CRAWL_RECORDING", True, "cmdline")
            writer = ArchiveWriter(
                Folder(Path(folder).parent), Path(folder).name, 1, threading.Event()
            )
            context_of(crawler).archive_writer = spider.writer = writer
        return spider

    async def start(self):
        for step in json.loads(self.plan):
            url, meta = (step, {}) if isinstance(step, str) else step
            try:
                response = await self.crawler.engine.download_async(Request(url, meta=meta))
            except Exception as error:
                yield {"asked": url, "error": describe(error)}
            else:
                yield {"asked": url} | self.summary(response)
        # Or the engine would notice that it is idle only at its next poll, after up to 5 s.
        create_looping_call(wake_engine, self.crawler).start(0.05)

    def summary(self, response):
        headers = response.headers.items()
        return {
            "url": response.url,
            "status": response.status,
            "body": response.body.decode("latin-1"),
            "kind": type(response).__name__,
            "flags": response.flags,
            "engine": engine_of(response, self.settings),
            "headers": {n.decode(): [v.decode("latin-1") for v in each] for n, each in headers},
        }

    def closed(self, reason):
        if hasattr(self, "writer"):
            self.writer.flush(last=True)


class BuiltInFetcher(Fetcher):
    """A Fetcher with the settings of the built-in spiders."""

    custom_settings = {
        name: value
        for name, value in vars(built_in).items()
        if name.startswith(("CRAWL_", "DOWNLOAD_"))
    }
