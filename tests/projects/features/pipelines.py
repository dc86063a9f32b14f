import sqlite3
from pathlib import Path

from scrapy import Spider
from scrapy.exceptions import DropItem, NotConfigured
from scrapy.utils.asyncio import sleep

ITEM_PIPELINES = {
    f"{__name__}.{name}": order for order, name in enumerate(["Check", "Off", "Enrich", "Store"])
}


class Check:
    def process_item(self, item, spider):
        if item["title"] == "Book 2":
            raise DropItem("sold out")
        if item["title"] == "Book 3":
            raise ValueError("a bug")
        return item


class Off:
    def __init__(self):
        raise NotConfigured


class Enrich:
    async def process_item(self, item):
        await sleep(0.01)
        return item | {"checked": True}


class Store:
    def open_spider(self):
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table books (title)")

    def process_item(self, item):
        self.database.execute("insert into books values (:title)", item)
        return item

    def close_spider(self):
        rows = self.database.execute("select title from books order by 1").fetchall()
        Path("titles.txt").write_text(repr(rows))


class Books(Spider):
    name = "it"
    start_urls = [f"http://site.test/book/{number}" for number in range(1, 5)]

    def parse(self, response):
        yield {"title": response.css("h1::text").get()}
