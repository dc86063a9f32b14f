"""Sends items to the scheduler in batches while the crawl goes on."""

import threading
import time
from collections import deque
from typing import Any

from scrapy.utils.asyncio import sleep

from crawlplatform.attempt.encoding import encode_item
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.protocol import MAX_BATCH_BYTES, MAX_BATCH_ITEMS, MB

MAX_HELD_BYTES = 32 * MB
LINGER_SECONDS = 0.5
FULL_BATCH_BYTES = MB // 4


class ItemDelivery:
    """Buffers items while the scheduler is down. When the buffer is full, the crawl waits."""

    def __init__(
        self,
        scheduler: SchedulerClient,
        *,
        every: float = LINGER_SECONDS,
        max_held_bytes: int = MAX_HELD_BYTES,
    ) -> None:
        """Any batch but the first waits for ``every`` seconds, unless it is full sooner."""
        self.count = 0
        self._scheduler, self._every = scheduler, every
        self._max_held_bytes = max_held_bytes
        self._full_bytes = min(FULL_BATCH_BYTES, max_held_bytes)
        self._lines: deque[bytes] = deque()
        # Each counter has one writer, so neither needs a lock.
        self._added_bytes = 0
        self._sent_bytes = 0
        self._is_closing = False
        self._has_items, self._must_send = threading.Event(), threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._send_until_closed, name="items", daemon=True)
        self._thread.start()

    async def add(self, item: Any) -> None:
        line = encode_item(item)
        # An asynchronous wait slows only the items that come from responses. Items from start()
        # keep coming, and only blocking the reactor stops them.
        while self._holds_over(2 * self._max_held_bytes):
            time.sleep(0.05)
        self._lines.append(line)
        self._added_bytes += len(line)
        self.count += 1
        self._has_items.set()
        if self._holds_over(self._full_bytes):
            self._must_send.set()
        while self._holds_over(self._max_held_bytes):
            await sleep(0.25)

    def close(self) -> None:
        """Return once every item is stored, or raise the error that prevented it."""
        self._is_closing = True
        self._must_send.set()
        self._has_items.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _holds_over(self, limit: int) -> bool:
        return self._added_bytes - self._sent_bytes > limit and self._thread.is_alive()

    def _send_until_closed(self) -> None:
        position, closing, pause = 0, False, LINGER_SECONDS
        try:
            while not closing:
                self._has_items.wait()
                self._must_send.wait(pause)
                self._has_items.clear()
                self._must_send.clear()
                closing, pause = self._is_closing, self._every
                waiting = self.count
                while position < waiting:
                    self._scheduler.send_items(position, batch := self._next_batch())
                    position += len(batch)
                    self._sent_bytes += sum(map(len, batch))
        except Exception as error:  # close() raises it, so that no item is lost silently
            self._error = error

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        room = MAX_BATCH_BYTES
        while self._lines and len(batch) < MAX_BATCH_ITEMS and len(self._lines[0]) <= room:
            batch.append(self._lines.popleft())
            room -= len(batch[-1])
        return batch
