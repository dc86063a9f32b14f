"""A priority queue for each domain, served in turn, passing over those that are waiting."""

from collections import deque
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.pqueues import ScrapyPriorityQueue

from crawlplatform.throttle.waiting import lobby_of


class DomainQueue:
    """A SCHEDULER_PRIORITY_QUEUE that is kept in memory."""

    def __init__(self, crawler: Crawler, queue_options: dict[str, Any]) -> None:
        self._crawler = crawler
        self._queue_options = queue_options
        self._lobby = lobby_of(crawler)
        self._lobby.on_vacated = self._wake
        self._queues: dict[str, ScrapyPriorityQueue] = {}
        # Each domain that has a queue is in exactly one of these two.
        self._turns: deque[str] = deque()
        self._aside: set[str] = set()
        self._size = 0

    @classmethod
    def from_crawler(cls, crawler: Crawler, **queue_options: Any) -> Self:
        return cls(crawler, queue_options)

    def __len__(self) -> int:
        return self._size

    def push(self, request: Request) -> None:
        domain = self._lobby.commons.rules.domain_for(request.url)
        if domain not in self._queues:
            self._queues[domain] = ScrapyPriorityQueue(self._crawler, **self._queue_options)
            self._turns.append(domain)
        self._queues[domain].push(request)
        self._size += 1

    def pop(self) -> Request | None:
        while self._turns:
            domain = self._turns.popleft()
            if domain in self._lobby:
                self._aside.add(domain)
                continue
            request = self._queues[domain].pop()
            self._size -= 1
            if self._queues[domain]:
                self._turns.append(domain)
            else:
                del self._queues[domain]
            return self._distinct(request)
        return None

    def _distinct(self, request: Request | None) -> Request | None:
        """Scrapy keeps sets of requests, and loses count if a spider yields one object again."""
        slot = self._crawler.engine._slot
        return request.copy() if request and slot and request in slot.inprogress else request

    def _wake(self, domain: str) -> None:
        if domain in self._aside:
            self._aside.remove(domain)
            self._turns.append(domain)
