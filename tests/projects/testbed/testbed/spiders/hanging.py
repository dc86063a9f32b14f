"""Spiders that hang or use up resources."""

import asyncio
import subprocess
import sys
import threading
import time

import scrapy

ALLOCATE = "import time; held = bytearray(b'x') * ({} * 2**20); time.sleep(600)"


class BlocksReactor(scrapy.Spider):
    """Starts a child that leaves the process group, and then never returns to the reactor."""

    name = "blocks_reactor"

    async def start(self):
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        yield {"child": child.pid}
        await asyncio.sleep(0.2)
        while True:
            time.sleep(0.1)


class OpensBrowser(scrapy.Spider):
    name = "opens_browser"

    async def start(self):
        from playwright.async_api import async_playwright

        playwright = await async_playwright().start()
        self.browser = await playwright.chromium.launch(executable_path=self.chromium)
        page = await self.browser.new_page()
        yield {"sum": await page.evaluate("1 + 1")}
        await asyncio.sleep(600)


class UsesMemory(scrapy.Spider):
    """Starts a child that allocates ``megabytes``, and ends once the page at ``url`` answers."""

    name = "uses_memory"

    async def start(self):
        subprocess.Popen([sys.executable, "-c", ALLOCATE.format(self.megabytes)])
        yield scrapy.Request(self.url)

    def parse(self, response):
        yield {"survived": True}


class UsesCpu(scrapy.Spider):
    """Runs a child that uses one second of CPU."""

    name = "uses_cpu"

    async def start(self):
        burn = "import time\nwhile time.process_time() < 1: pass"
        subprocess.run([sys.executable, "-c", burn], check=True)
        yield {"own_cpu": time.process_time()}


class LeavesThread(scrapy.Spider):
    """Finishes its crawl, but leaves a thread that keeps the process alive."""

    name = "leaves_thread"

    async def start(self):
        threading.Thread(target=time.sleep, args=(600,)).start()
        yield {"done": True}
