"""Keeps digests of a replay's items, to compare them with another replay's."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.attempt.encoding import encode_item
from crawlplatform.errors import CrawlError
from crawlplatform.repair.agreement import ItemDigest

MAX_ITEMS = 20_000


def page_id(request: Request) -> str:
    """Identify a page in both jobs' crawls, even if only one of them was redirected to it."""
    return RequestIdentity.of(first_request(request)).key


def first_request(request: Request) -> Request:
    redirects = request.meta.get("redirect_urls")
    return request.replace(url=redirects[0]) if redirects else request


class ItemDigests:
    def __init__(self, crawler: Crawler, is_wanted: Callable[[ItemDigest], bool] = bool) -> None:
        self.kept: list[ItemDigest] = []
        self.count = 0
        self.filled: Counter[str] = Counter()
        self._is_wanted = is_wanted
        self._per_page: Counter[str] = Counter()
        crawler.signals.connect(self._add, signals.item_scraped)

    def _add(self, item: Any, response: object) -> None:
        with suppress(CrawlError):  # the job's verdict counts an item that cannot be stored
            request, fields = getattr(response, "request", None), json.loads(encode_item(item))
            page = page_id(request) if request else ""
            digest = ItemDigest.of(page, self._per_page[page], fields)
            self.count += 1
            self.filled.update(digest.values.keys())
            if len(self.kept) < MAX_ITEMS and self._is_wanted(digest):
                self._per_page[page] += 1
                self.kept.append(digest)
