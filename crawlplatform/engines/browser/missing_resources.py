"""Tracks a page's failed requests, so that a page without its data is not taken as complete."""

import logging
import re
from collections import Counter

from scrapy import Request

from crawlplatform.cluster.domain_backoff import REFUSALS, is_server_failure
from crawlplatform.engines.browser.intercepted_request import DATA_TYPES, InterceptedRequest
from crawlplatform.exceptions import RequestLostError
from crawlplatform.masking import mask_url
from crawlplatform.protocol import BLOCKED

logger = logging.getLogger(__name__)

MAX_REPEATS = 2
CACHE_BUSTER = re.compile(r"0\.\d{8,}|\b1\d{9}(\d{3})?\b")  # a random number, or the time


class MissingResources:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._first_failure = ""
        self._counts: Counter[tuple[str, str]] = Counter()

    def is_poll(self, paused: InterceptedRequest) -> bool:
        """Detect polling, which under a rate limit would keep the page from ever going quiet."""
        key = (CACHE_BUSTER.sub("", paused.url), paused.event["request"].get("postData", ""))
        self._counts[key] += paused.kind in DATA_TYPES
        return self._counts[key] > MAX_REPEATS

    def record(self, paused: InterceptedRequest, cause: str) -> None:
        if paused.kind in (*DATA_TYPES, "Script") and not self._first_failure:
            url = mask_url(paused.url)[:200]
            self._first_failure = f"{cause.rstrip('.')}, for the page's request to {url}"

    def should_retry(self, paused: InterceptedRequest, *, on_site: bool) -> bool:
        """Whether this failure is worth loading the page again. A second failure is accepted."""
        if paused.status == 403:
            self.record(paused, f"{BLOCKED} by HTTP 403")
        if not is_server_failure(paused.status) or paused.kind == "Image":
            return False
        self.record(paused, f"HTTP {paused.status}" if paused.status else "no answer")
        first_try = not self._request.meta.get("retry_times")
        if on_site:
            return first_try or paused.status in REFUSALS
        # Another site that does not answer at all is probably a dead tracker.
        return first_try and paused.kind in DATA_TYPES and paused.status is not None

    def check_complete(self, *, looks_empty: bool) -> None:
        if self._first_failure and looks_empty:
            raise RequestLostError(self._first_failure)
        if self._first_failure:
            url = mask_url(self._request.url)
            logger.info("%s may be incomplete: %s", url, self._first_failure)
