"""Nodes and attempts that speak the real protocol at the real intervals, and crawl nothing."""

import asyncio
import json
import random
import secrets
import time
from collections import Counter, defaultdict
from itertools import count, cycle

import aiohttp
from aiohttp import web

from crawlplatform import __version__
from crawlplatform.protocol import MAX_BATCH_ITEMS, PREFIX
from scheduler.node.options import scheduler_order

POLL_SECONDS = 0.5
STATS_EVERY = 5  # heartbeats
STATS = {f"downloader/stat_{number}": number for number in range(30)}
USAGE = {"cpu_ratio": 0.5, "memory": 2**33, "memory_available": 2**32}
USAGE |= {"disk": 2**37, "disk_free": 2**36}


class Fleet:
    def __init__(self, urls, token):
        self.urls, self.token = urls, token
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.items_a_second = 0
        """For each attempt."""
        self.is_ending = False
        self.running = self.items = 0
        self.waits = defaultdict(list)
        """The seconds that each call took, by its kind."""
        self.calls = Counter()
        """By scheduler."""
        self.refusals = Counter()
        self._tasks = set()

    def spawn(self, coroutine):
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await self.session.close()

    async def call(self, urls, kind, method, path, token, **body):
        """Try the schedulers in turn until one answers, as the real client does."""
        began, headers = time.monotonic(), {"Authorization": f"Bearer {token}"}
        turns = cycle(urls)
        while True:
            self.calls[url := next(turns)] += 1
            try:
                async with self.session.request(
                    method, url + PREFIX + path, headers=headers, **body
                ) as reply:
                    data, status = await reply.read(), reply.status
            except aiohttp.ClientError as error:
                data, status = b"", type(error).__name__
            if status in (200, 204):
                self.waits[kind].append(time.monotonic() - began)
                return json.loads(data or "null")
            self.refusals[f"{kind}: {status}"] += 1
            if status == 409:
                raise asyncio.CancelledError
            await asyncio.sleep(0.5)


class Node:
    def __init__(self, fleet, slots):
        self.fleet, self.slots, self.attempts = fleet, slots, set()
        self.id, self.key = secrets.token_hex(8), secrets.token_hex(24)
        self.urls = scheduler_order(self.id, fleet.urls)

    async def run(self):
        runner = web.ServerRunner(web.Server(self._schedule))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        status = {"name": f"sim-{self.id}", "url": f"http://127.0.0.1:{runner.addresses[0][1]}"}
        status |= {"key": self.key, "slots": self.slots, "labels": ["sim"], "usage": USAGE}
        status |= {"version": __version__, "ephemeral": True}
        await asyncio.sleep(random.random())
        for number in count():
            report = status | {"joining": not number, "attempts": list(self.attempts)}
            orders = await self.call(
                "node report", "PUT", f"/nodes/{self.id}", self.fleet.token, json=report
            )
            await asyncio.sleep(orders["report_seconds"])

    def call(self, *arguments, **body):
        return self.fleet.call(self.urls, *arguments, **body)

    async def _schedule(self, request):
        self.fleet.spawn(Attempt(self, (await request.post())["jobid"]).run())
        return web.json_response({"status": "ok"})


class Attempt:
    def __init__(self, node, attempt_id):
        self.node, self.fleet, self.id = node, node.fleet, attempt_id
        self.token, self.items = secrets.token_hex(24), 0

    async def run(self):
        claim = {"node_id": self.node.id, "node_key": self.node.key, "token": self.token}
        reply = await self._call("claim", token=self.fleet.token, json=claim)
        self.node.attempts.add(self.id)
        self.fleet.running += 1
        await self._call("process", json={"pid": 1})
        await self._call("log", "?start=0", data=b"A line of Scrapy's log.\n" * 100)
        beating = asyncio.create_task(self._beat(reply["launch"]))
        await self._deliver(reply["launch"]["heartbeat_seconds"])
        report = {"close_reason": "finished", "items": self.items, "usable_responses": 1}
        await self._call("finish", json=report | {"stats": STATS})
        beating.cancel()
        await self._call("exit", json={"code": 0})
        self.node.attempts.remove(self.id)
        self.fleet.running -= 1

    async def _beat(self, launch):
        for number in count(1):
            beat = {"progress": number, "rules_revision": launch["rules"]["revision"]}
            await self._call(
                "heartbeat", json=beat | {"stats": None if number % STATS_EVERY else STATS}
            )
            await asyncio.sleep(launch["heartbeat_seconds"])

    async def _deliver(self, every):
        """Let items collect as ``ItemDelivery`` does. A slow scheduler gets larger batches."""
        scraped, last = random.random(), time.monotonic()
        while not self.fleet.is_ending:
            await asyncio.sleep(every if scraped >= self.items + 1 else POLL_SECONDS)
            before, last, is_due = last, time.monotonic(), scraped >= self.items + 1
            scraped += self.fleet.items_a_second * (last - before)
            if is_due:
                numbers = range(self.items, min(int(scraped), self.items + MAX_BATCH_ITEMS))
                await self._call("items", f"?first={self.items}", data="".join(map(_item, numbers)))
                self.items += len(numbers)
                self.fleet.items += len(numbers)

    def _call(self, kind, query="", *, token=None, **body):
        path = f"/attempts/{self.id}/{kind}{query}"
        return self.node.call(kind, "POST", path, token or self.token, **body)


def _item(number):
    item = {"sku": f"P{number}", "name": f"Product number {number}", "price": f"{number % 90}.99"}
    return json.dumps(item | {"url": f"https://shop.example/p/{number}", "in_stock": True}) + "\n"
