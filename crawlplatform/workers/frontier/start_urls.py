"""Reads a scrapy-redis spider's list of start URLs, without losing any in a crash.

scrapy-redis pops a URL before it is crawled. Here a URL is first only read. It is removed once it
is in the frontier, and in the database, where a job that starts over finds it again.
"""

import time
from collections.abc import Iterable
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler

from crawlplatform import scrapy_internals
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.cluster.connection import translate_outages
from crawlplatform.protocol import MAX_SEEDS, Seeds

# scrapy-redis would wait for ever, but a scheduled job has to end.
DEFAULT_IDLE_SECONDS = 10


def reads_start_urls(spider: object) -> bool:
    return hasattr(spider, "setup_redis") and hasattr(spider, "make_request_from_data")


class StartUrls:
    def __init__(self, crawler: Crawler, spider: Any, scheduler: SchedulerClient) -> None:
        self._spider, self._scheduler = spider, scheduler
        scrapy_internals.stop_popping_start_urls(crawler, spider)
        self._as_set = crawler.settings.getbool("REDIS_START_URLS_AS_SET")
        self._as_zset = crawler.settings.getbool("REDIS_START_URLS_AS_ZSET")
        self._last_found = time.monotonic()
        # A replay uses the original job's start URLs. The list in Redis belongs to live jobs.
        self._is_closed = bool(crawler.settings["CRAWL_REPLAY"])

    @property
    def may_have_more(self) -> bool:
        idle = time.monotonic() - self._last_found
        return not self._is_closed and bool(
            idle < (self._spider.max_idle_time or DEFAULT_IDLE_SECONDS)
        )

    def read(self) -> list[bytes]:
        """This call blocks, and so does ``remove``."""
        if self._is_closed:
            return []
        server, key = self._spider.server, self._spider.redis_key
        self._last_found, before = time.monotonic(), self._last_found  # an outage is not idleness
        with translate_outages(server):
            if self._as_set:
                found = server.srandmember(key, MAX_SEEDS)
            else:
                found = (server.zrevrange if self._as_zset else server.lrange)(
                    key, 0, MAX_SEEDS - 1
                )
        if not found:
            self._last_found = before
        return list(found)

    def requests_for(self, data: bytes) -> list[Request]:
        made = self._spider.make_request_from_data(data)
        return list(made) if isinstance(made, Iterable) else [made] if made else []

    def remove(self, found: list[bytes]) -> None:
        self._scheduler.store_start_urls(Seeds(entries=found))
        server, key = self._spider.server, self._spider.redis_key
        with translate_outages(server), server.pipeline(transaction=False) as batch:
            for data in found:
                if self._as_set or self._as_zset:
                    (batch.srem if self._as_set else batch.zrem)(key, data)
                else:
                    batch.lrem(key, 1, data)
            batch.execute()
