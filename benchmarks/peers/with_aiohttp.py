"""python with_aiohttp.py URL FILE

An upper bound for Python: this has no rate limit, robots.txt, retries or HTML parser.
"""

import asyncio
import html
import json
import re
import sys
from urllib.parse import urljoin

import aiohttp

LINK = re.compile(r'<a [^>]*?href="([^"#]+)')
TITLE = re.compile("<title>(.*?)</title>", re.DOTALL)


async def crawl(start, out):
    home, queue, seen, read = urljoin(start, "/"), asyncio.Queue(), {start}, set()
    queue.put_nowait(start)

    def process_page(url, text):
        title = html.unescape(match[1]) if (match := TITLE.search(text)) else None
        print(json.dumps({"url": url, "title": title}), file=out)
        folder = url.rpartition("/")[0]
        for href in LINK.findall(text):
            if (key := href if href[0] == "/" else (folder, href)) not in read:
                read.add(key)
                if (link := urljoin(url, href)).startswith(home) and link not in seen:
                    seen.add(link)
                    queue.put_nowait(link)

    async def work():
        while url := await queue.get():
            async with session.get(url) as response:
                if response.ok and response.content_type == "text/html":
                    process_page(url, await response.text("utf-8"))
            queue.task_done()

    async with aiohttp.ClientSession() as session:
        workers = [asyncio.create_task(work()) for _ in range(32)]
        await queue.join()
        for worker in workers:
            worker.cancel()


with open(sys.argv[2], "w") as file:  # noqa: PTH123
    asyncio.run(crawl(sys.argv[1], file))
