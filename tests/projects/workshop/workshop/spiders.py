"""Spiders that write files, use the HTTP cache, take arguments, and lack a module or a file."""

import importlib.resources
import os
import pkgutil
import sqlite3
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from scrapy import Request, Spider, signals
from scrapy.pipelines.files import FilesPipeline

from crawlplatform import TaskSpider


class Pages(Spider):
    """Follows links. A link to a .pdf or a .png goes into the item instead."""

    name = "pages"

    def __init__(self, url, **kwargs):
        super().__init__(**kwargs)
        self.start_urls = [url]

    def parse(self, response):
        links = [response.urljoin(link) for link in response.css("a::attr(href)").getall()]
        files = [link for link in links if ".pdf" in link]
        images = [link for link in links if ".png" in link]
        yield {"title": response.css("title::text").get(), "file_urls": files, "image_urls": images}
        yield from (Request(link) for link in links if link not in files + images)


class NamedFiles(FilesPipeline):
    """Trusts the site for a file's name, as many projects do."""

    def file_path(self, request, response=None, info=None, *, item=None):
        parts = urlsplit(request.url)
        return unquote(parts.query or parts.path[1:])


class Downloads(Pages):
    name = "downloads"
    custom_settings = {
        "ITEM_PIPELINES": {NamedFiles: 1},
        "FILES_STORE": "store",
        "FEEDS": {"out/titles.csv": {"format": "csv", "fields": ["title"]}},
    }


class Images(Pages):
    name = "images"
    custom_settings = {
        "ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1},
        "IMAGES_STORE": str(Path(__file__).parent.parent / "pictures"),
        "IMAGES_THUMBS": {"small": (2, 2)},
    }


class Writes(Pages):
    name = "writes"

    def __init__(self, url, report="report.txt", **kwargs):
        super().__init__(url, **kwargs)
        self.report = Path(report).open("w")  # noqa: SIM115 - it is never closed

    def parse(self, response):
        title = response.css("title::text").get()
        self.report.write(title)
        with Path("history.txt").open("a") as history:
            history.write(f"{title}\n")
        Path("draft").write_text(title)
        Path("draft").replace("renamed.txt")
        Path(".hidden").write_text(title)
        Path("cookies.json").write_text(title)
        Path("debug.txt").write_text(os.environ.get("WORKSHOP_PASSWORD", ""))
        with sqlite3.connect("state.db") as db:
            db.execute("CREATE TABLE IF NOT EXISTS runs (title)")
            db.execute("INSERT INTO runs VALUES (?)", [title])
            yield {"runs": db.execute("SELECT count(*) FROM runs").fetchone()[0]}


class KeepsNothing(Writes):
    name = "keeps_nothing"
    custom_settings = {"CRAWL_KEEP_FILES": False}


class Cached(Pages):
    name = "cached"
    custom_settings = {"HTTPCACHE_ENABLED": True}


class Tasks(TaskSpider):
    name = "tasks"
    custom_settings = {"HTTPCACHE_ENABLED": True}
    module = "json"

    def requests_for(self, task):
        yield Request(task.key)

    def parse(self, response):
        importlib.import_module(self.module)
        yield {"url": response.url}


class Lacks(Pages):
    """Needs something that the egg lacks, in the place that the argument ``where`` names."""

    name = "lacks"
    custom_settings = {"ITEM_PIPELINES": {"workshop.spiders.LackingPipeline": 1}}

    def __init__(self, url, where, **kwargs):
        super().__init__(url, **kwargs)
        self.where = where
        if where == "init":
            pkgutil.get_data("workshop", "data/words.txt")

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.item_scraped, signals.item_scraped)
        changes = {
            "handler": {"DOWNLOAD_HANDLERS": {"http": "absent.Handler"}},
            "component": {"EXTENSIONS": {"absent.Extension": 1}},
            "pillow": Images.custom_settings,
        }
        crawler.settings.setdict(changes.get(spider.where, {}), "spider")
        sys.modules["PIL"] = None
        return spider

    async def start(self):
        if self.where == "start":
            importlib.resources.files("workshop").joinpath("data/words.txt").read_text()
        yield Request(self.start_urls[0])

    def parse(self, response):
        try:
            if self.where in ("callback", "wrapped"):
                import absent  # noqa: F401
            if self.where == "caught":
                Path("data/words.txt").read_text()
        except FileNotFoundError:
            self.logger.exception("No words")
            yield {"title": None}
        except ImportError as error:
            if self.where == "wrapped":
                raise RuntimeError("no parser") from error
            raise
        else:
            yield from super().parse(response)

    def item_scraped(self):
        if self.where == "signal":
            import absent  # noqa: F401


class LackingPipeline:
    def __init__(self, crawler):
        self.crawler = crawler

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def process_item(self, item):
        if self.crawler.spider.where == "pipeline":
            Path(__file__).with_name("data").joinpath("words.txt").read_text()
        return item


class Slow(Pages):
    name = "slow"
    download_delay = 0.02

    @classmethod
    def from_crawler(cls, crawler, *args, **kwargs):
        crawler.settings.set("URLLENGTH_LIMIT", 500, "spider")
        return super().from_crawler(crawler, *args, **kwargs)
