"""Scripts and styles that have been fetched once. Chromium's cache is off while it is watched."""

import re
import time
from typing import Any

from crawlplatform.engines.browser.intercepted_request import Hop
from crawlplatform.engines.browser.local_proxy import Route

MOST_BYTES = 32 * 2**20
MOST_BYTES_EACH = 8 * 2**20
KEEP_SECONDS = 600
DECODED = ("content-encoding", "content-length", "transfer-encoding")
PERSONAL = re.compile(
    rb"^(cache-control:.*(no-store|private)|vary:.*(cookie|\*)|set-cookie:)",
    re.IGNORECASE | re.MULTILINE,
)


class Assets:
    """For each context apart. Answers are as the DevTools protocol's fulfillRequest takes them."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Route, str], tuple[float, dict[str, Any]]] = {}
        self._size = 0

    def get(self, route: Route, hop: Hop) -> dict[str, Any] | None:
        until, answer = self._answers.get((route, hop.url), (0, None))
        return answer if time.monotonic() < until else None

    def wants(self, hop: Hop) -> bool:
        shared = hop.is_asset and not PERSONAL.search(hop.response_headers.to_string())
        return shared and hop.status == 200

    def keep(self, route: Route, hop: Hop, body: str) -> None:
        if len(body) > MOST_BYTES_EACH:
            return
        self._drop(key := (route, hop.url))
        kept = [
            each for each in hop.event["responseHeaders"] if each["name"].lower() not in DECODED
        ]
        answer = {"responseCode": 200, "responseHeaders": kept, "body": body}
        self._answers[key] = (time.monotonic() + KEEP_SECONDS, answer)
        self._size += len(body)
        while self._size > MOST_BYTES:
            self._drop(next(iter(self._answers)))

    def _drop(self, key: tuple[Route, str]) -> None:
        if key in self._answers:
            self._size -= len(self._answers.pop(key)[1]["body"])
