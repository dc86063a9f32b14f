"""Scripts and styles that have been fetched once. Chromium's cache is off while it is watched."""

import time
from typing import Any

MOST_BYTES = 32 * 2**20
MOST_BYTES_EACH = 8 * 2**20
KEEP_SECONDS = 600
# The body is kept decoded, and a cookie belongs to the visit that got it.
DROPPED_HEADERS = ("content-encoding", "content-length", "transfer-encoding", "set-cookie")


class Assets:
    """Answers are in the form that the DevTools protocol's Fetch.fulfillRequest takes."""

    def __init__(self) -> None:
        self._answers: dict[str, tuple[float, dict[str, Any]]] = {}
        self._size = 0

    def get(self, url: str) -> dict[str, Any] | None:
        until, answer = self._answers.get(url, (0, None))
        return answer if time.monotonic() < until else None

    def keep(self, url: str, headers: list[dict[str, str]], body: str) -> None:
        if len(body) > MOST_BYTES_EACH:
            return
        self._drop(url)
        kept = [each for each in headers if each["name"].lower() not in DROPPED_HEADERS]
        answer = {"responseCode": 200, "responseHeaders": kept, "body": body}
        self._answers[url] = (time.monotonic() + KEEP_SECONDS, answer)
        self._size += len(body)
        while self._size > MOST_BYTES:
            self._drop(next(iter(self._answers)))

    def _drop(self, url: str) -> None:
        if url in self._answers:
            self._size -= len(self._answers.pop(url)[1]["body"])
