"""What a page has asked for and not got. Without its data, it would pass for a whole one."""

import logging
import re
from collections import Counter

from scrapy import Request

from crawlplatform.cluster.domain_backoff import REFUSALS, is_server_failure
from crawlplatform.engines.browser.intercepted_request import DATA, Hop
from crawlplatform.exceptions import RequestLostError
from crawlplatform.masking import mask_url
from crawlplatform.protocol import BLOCKED

logger = logging.getLogger(__name__)

MOST_REPEATS = 2
CACHE_BUSTER = re.compile(r"0\.\d{8,}|\b1\d{9}(\d{3})?\b")  # a random number, or the time


class Gaps:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._first = ""
        self._asked: Counter[tuple[str, str]] = Counter()

    def is_poll(self, hop: Hop) -> bool:
        """Under a limit, a page that keeps asking for one thing would never be quiet."""
        what = (CACHE_BUSTER.sub("", hop.url), hop.event["request"].get("postData", ""))
        self._asked[what] += hop.kind in DATA
        return self._asked[what] > MOST_REPEATS

    def note(self, hop: Hop, cause: str) -> None:
        if hop.kind in (*DATA, "Script") and not self._first:
            self._first = (
                f"{cause.rstrip('.')}, for the page's request to {mask_url(hop.url)[:200]}"
            )

    def spoils(self, hop: Hop, *, on_site: bool) -> bool:
        """Whether the answer is worth another try of the page. What fails twice is let go."""
        if hop.status == 403:
            self.note(hop, f"{BLOCKED} by HTTP 403")
        if not is_server_failure(hop.status) or hop.kind == "Image":
            return False
        self.note(hop, f"HTTP {hop.status}" if hop.status else "no answer")
        first_try = not self._request.meta.get("retry_times")
        if on_site:
            return first_try or hop.status in REFUSALS
        return first_try and hop.kind in DATA and hop.status is not None  # not a dead tracker

    def judge(self, *, looks_empty: bool) -> None:
        if self._first and looks_empty:
            raise RequestLostError(self._first)
        if self._first:
            logger.info("%s may lack something: %s", mask_url(self._request.url), self._first)
