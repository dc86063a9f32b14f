"""The list of start URLs that a scrapy-redis spider reads, without its losses.

scrapy-redis pops a URL before anything has been done with it. Here it is only read, and is removed
once it is on the frontier and in the database, which has it if the job starts over.
"""

import time
from collections.abc import Iterable
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlplatform.attempt.scheduler_client import Link
from crawlplatform.cluster.connection import translate_outages
from crawlplatform.protocol import MAX_SEEDS, Seeds

# scrapy-redis would wait for ever, and a schedule's job has to end.
DEFAULT_IDLE_SECONDS = 10


def reads_start_urls(spider: object) -> bool:
    return hasattr(spider, "setup_redis") and hasattr(spider, "make_request_from_data")


class StartUrls:
    def __init__(self, crawler: Crawler, spider: Any, link: Link) -> None:
        self._spider, self._link = spider, link
        self._spider.fetch_data = lambda *_: []
        crawler.signals.disconnect(self._spider.spider_idle, signals.spider_idle)
        self._as_set = crawler.settings.getbool("REDIS_START_URLS_AS_SET")
        self._as_zset = crawler.settings.getbool("REDIS_START_URLS_AS_ZSET")
        self._last_found = time.monotonic()
        # A replay starts from its original's entries, and the list is the live jobs'.
        self._is_closed = bool(crawler.settings["CRAWL_REPLAY"])

    @property
    def may_have_more(self) -> bool:
        idle = time.monotonic() - self._last_found
        return not self._is_closed and bool(
            idle < (self._spider.max_idle_time or DEFAULT_IDLE_SECONDS)
        )

    def read(self) -> list[bytes]:
        """Blocks, and so does ``remove``."""
        if self._is_closed:
            return []
        server, key = self._spider.server, self._spider.redis_key
        self._last_found, before = time.monotonic(), self._last_found  # an outage is not idleness
        with translate_outages():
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
        self._link.keep_seeds(Seeds(entries=found))
        server, key = self._spider.server, self._spider.redis_key
        with translate_outages(), server.pipeline(transaction=False) as batch:
            for data in found:
                if self._as_set or self._as_zset:
                    (batch.srem if self._as_set else batch.zrem)(key, data)
                else:
                    batch.lrem(key, 1, data)
            batch.execute()
