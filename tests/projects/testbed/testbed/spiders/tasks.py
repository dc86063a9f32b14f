"""Spiders that take tasks."""

import asyncio
import os

import scrapy

from crawlplatform import TaskSpider
from testbed.spiders.frontier import DropDuplicates


class Lookup(TaskSpider):
    """Makes two requests and one item for each task.

    The keys "unusable", "broken", "poison" (which kills the process) and "hang" make it fail.
    """

    name = "lookup"

    def requests_for(self, task):
        if task.key == "unusable":
            raise ValueError("no such county")
        for _ in range(2):
            yield scrapy.Request(f"{self.url}/shared")

    def parse(self, response):
        key = response.meta["crawl_task"].key
        yield response.follow("/broken" if key == "broken" else "/detail", self.detail)

    async def detail(self, response):
        task = response.meta["crawl_task"]
        if task.key == "poison":
            os._exit(1)
        if task.key == "hang":
            await asyncio.Event().wait()
        yield {"title": task.key, **task.data}


class EarlyItem(TaskSpider):
    """Yields its item before its last request, through a pipeline that drops duplicates."""

    name = "early_item"
    allowed_domains = ["127.0.0.1"]
    custom_settings = {"ITEM_PIPELINES": {DropDuplicates: 1}}

    def requests_for(self, task):
        return scrapy.Request(task.key)

    def parse(self, response):
        yield {"title": response.url}
        yield from response.follow_all(css="a", callback=lambda response: None)
