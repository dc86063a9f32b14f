"""Spiders that are handed their work."""

import asyncio
import os

import scrapy

from crawlplatform import TaskSpider


class Lookup(TaskSpider):
    """Two requests and an item for each task. A task's key can ask for a mishap."""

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
