"""Applies the project's own delay and concurrency, AutoThrottle's included, before a permit.

Scrapy applies them after the middlewares, in its downloader slot. Requests that queued there with
their permits would reach the site late, and in bursts.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from scrapy import Request
from scrapy.crawler import Crawler

from crawlplatform.scrapy_internals import downloader_slot

POLL_SECONDS = 0.1


def seconds_until_allowed(crawler: Crawler, request: Request) -> float:
    slot = downloader_slot(crawler, request)
    slot.jitter = 0
    if len(slot.active) >= slot.concurrency:
        return POLL_SECONDS
    return max(0, slot.lastseen + slot.delay - time.monotonic())


def allowed_at_once(crawler: Crawler, request: Request) -> int:
    slot = downloader_slot(crawler, request)
    return 1 if slot.delay else slot.concurrency - len(slot.active)


def concurrency(crawler: Crawler, request: Request) -> int:
    return downloader_slot(crawler, request).concurrency


@contextmanager
def occupy_slot(crawler: Crawler, request: Request) -> Iterator[None]:
    """Count a custom engine's request toward the project's delay and concurrency."""
    start_delay(crawler, request)
    (active := downloader_slot(crawler, request).active).add(request)
    try:
        yield
    finally:
        active.discard(request)


def start_delay(crawler: Crawler, request: Request) -> None:
    """Start the project's delay for a request that another engine sends, outside Scrapy's slot."""
    downloader_slot(crawler, request).lastseen = time.monotonic()
