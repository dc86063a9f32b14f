"""Caches scripts and styles, since Chromium's own cache is off while requests are intercepted."""

import re
import time
from typing import Any

from crawlplatform.engines.browser.intercepted_request import InterceptedRequest
from crawlplatform.proxies.local_proxy import Route

MAX_BYTES = 32 * 2**20
MAX_ASSET_BYTES = 8 * 2**20
KEEP_SECONDS = 600
STALE_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
PRIVATE = re.compile(
    rb"^(cache-control:.*(no-store|private)|vary:.*(cookie|\*)|set-cookie:)",
    re.IGNORECASE | re.MULTILINE,
)


class AssetCache:
    """Each context has its own entries, stored as the arguments of Fetch.fulfillRequest."""

    def __init__(self) -> None:
        self._responses: dict[tuple[Route, str], tuple[float, dict[str, Any]]] = {}
        self._size = 0

    def get(self, route: Route, paused: InterceptedRequest) -> dict[str, Any] | None:
        expires_at, response = self._responses.get((route, paused.url), (0, None))
        return response if paused.is_asset and time.monotonic() < expires_at else None

    def wants(self, paused: InterceptedRequest) -> bool:
        is_shared = paused.is_asset and not PRIVATE.search(paused.response_headers.to_string())
        return is_shared and paused.status == 200

    def keep(self, route: Route, paused: InterceptedRequest, body: str) -> None:
        if len(body) > MAX_ASSET_BYTES:
            return
        self._drop(key := (route, paused.url))
        received = paused.event["responseHeaders"]
        headers = [each for each in received if each["name"].lower() not in STALE_HEADERS]
        response = {"responseCode": 200, "responseHeaders": headers, "body": body}
        self._responses[key] = (time.monotonic() + KEEP_SECONDS, response)
        self._size += len(body)
        while self._size > MAX_BYTES:
            self._drop(next(iter(self._responses)))

    def _drop(self, key: tuple[Route, str]) -> None:
        if key in self._responses:
            self._size -= len(self._responses.pop(key)[1]["body"])
