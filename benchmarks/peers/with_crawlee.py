"""python with_crawlee.py URL FILE"""

import asyncio
import json
import sys

from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient


async def crawl(url, out):
    # In-memory storage is Crawlee's fastest.
    crawler = ParselCrawler(
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(desired_concurrency=32, max_concurrency=32),
        respect_robots_txt_file=True,
        configure_logging=False,
    )

    @crawler.router.default_handler
    async def handle(context):
        title = context.selector.css("title::text").get()
        print(json.dumps({"url": context.request.url, "title": title}), file=out)
        await context.enqueue_links(strategy="same-origin")

    await crawler.run([url])


with open(sys.argv[2], "w") as file:  # noqa: PTH123
    asyncio.run(crawl(sys.argv[1], file))
