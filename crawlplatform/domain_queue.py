"""Scrapy's request queue: one priority queue for each domain, served round-robin.

It skips the domains that already have requests waiting for a permit.
"""

from collections import deque
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import ScrapyPriorityQueue

from crawlplatform.context import context_of
from crawlplatform.scrapy_internals import is_in_progress


class DomainQueue:
    """A SCHEDULER_PRIORITY_QUEUE that is kept in memory."""

    def __init__(self, crawler: Crawler, queue_options: dict[str, Any]) -> None:
        self._crawler, self._context = crawler, context_of(crawler)
        self._context.waiting.on_domain_free = self._resume
        self._queue_options = queue_options
        self._queues: dict[str, ScrapyPriorityQueue] = {}
        # Each domain that has a queue is in exactly one of these two.
        self._ready: deque[str] = deque()
        self._skipped: set[str] = set()
        self._size = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler, **queue_options: Any) -> Self:
        return cls(crawler, queue_options)

    def __len__(self) -> int:
        return self._size

    def push(self, request: Request) -> None:
        domain = self._context.domain_for(request.url)
        if domain not in self._queues:
            self._queues[domain] = ScrapyPriorityQueue(self._crawler, **self._queue_options)
            self._ready.append(domain)
        self._queues[domain].push(request)
        self._size += 1

    def pop(self) -> Request | None:
        while self._ready:
            domain = self._ready.popleft()
            if domain in self._context.waiting:
                self._skipped.add(domain)
                continue
            request = self._queues[domain].pop()
            self._size -= 1
            if self._queues[domain]:
                self._ready.append(domain)
            else:
                del self._queues[domain]
            # Scrapy keeps requests in sets, and loses count if one object is in progress twice.
            return request.copy() if request and is_in_progress(self._crawler, request) else request
        return None

    def _resume(self, domain: str) -> None:
        if domain in self._skipped:
            self._skipped.remove(domain)
            self._ready.append(domain)
