"""Caches scripts and styles, since Chromium's own cache is off while requests are intercepted."""

import base64
import re
import time
from typing import Any

from playwright.async_api import CDPSession

from crawlplatform.download.failures import TRUNCATED_BODY
from crawlplatform.engines.browser.documents import read_body, stated_size
from crawlplatform.engines.browser.intercepted_request import InterceptedRequest
from crawlplatform.exceptions import RequestLostError
from crawlplatform.proxies.local_proxy import Route

MAX_BYTES = 32 * 2**20
MAX_ASSET_BYTES = 8 * 2**20
MAX_READING_BYTES = 32 * 2**20  # of all the assets that one page is in the middle of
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
        fits = stated_size(paused.response_headers) <= MAX_ASSET_BYTES
        return is_shared and fits and paused.status == 200

    def keep(self, route: Route, paused: InterceptedRequest, content: bytes) -> dict[str, Any]:
        """Cache a response if it is small enough, and return it in any case."""
        body, received = base64.b64encode(content).decode(), paused.event["responseHeaders"]
        headers = [each for each in received if each["name"].lower() not in STALE_HEADERS]
        response = {"responseCode": 200, "responseHeaders": headers, "body": body}
        if len(body) > MAX_ASSET_BYTES:
            return response
        self._drop(key := (route, paused.url))
        self._responses[key] = (time.monotonic() + KEEP_SECONDS, response)
        self._size += len(body)
        while self._size > MAX_BYTES:
            self._drop(next(iter(self._responses)))
        return response

    def _drop(self, key: tuple[Route, str]) -> None:
        if key in self._responses:
            self._size -= len(self._responses.pop(key)[1]["body"])


class AssetReader:
    """Reads one page's assets in parts. Asked for a whole body, Chromium buffers any amount."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}

    async def read(self, cdp: CDPSession, paused: InterceptedRequest) -> bytes:
        def check(size: int) -> None:
            self._sizes[paused.network_id] = size
            if sum(self._sizes.values()) > MAX_READING_BYTES:
                raise RequestLostError(f"over {MAX_READING_BYTES // 2**20}MB of scripts and styles")

        try:
            return await read_body(cdp, paused, check)
        except OSError as error:  # the page can do without it
            raise RequestLostError(TRUNCATED_BODY) from error
        finally:
            self._sizes.pop(paused.network_id, None)
