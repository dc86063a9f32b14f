"""Calls to the API that outlast the failure of a scheduler, even in the middle of a download."""

import json
import random
import time
from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from itertools import count
from typing import Any, TypeVar

from crawlplatform.backoff import exponential
from crawlplatform.client import MAX_PAUSE_SECONDS, Client, api, root_cause
from crawlplatform.errors import ConflictError, ServerError, TooFastError, UnavailableError

T = TypeVar("T")

# The scheduler sends nothing until it has found a change, or an item that passes a filter.
SILENT_DOWNLOAD_SECONDS = 600
CHANGED = "the data changed while an interrupted download was being resumed; read it again"


class Calls:
    def __init__(self, http: Client, retry_for: float) -> None:
        self.http, self._retry_for = http, retry_for

    def get(self, path: str, **query: object) -> Any:
        return self.repeat(lambda: self.http.get(path, **query))

    def repeat(self, call: Callable[[], T]) -> T:
        """Make an idempotent call, and try again for as long as an outage is waited out."""
        retries = Retries(self._retry_for)
        while True:
            try:
                return call()
            except (UnavailableError, TooFastError) as error:
                retries.pause_or_raise(error)

    def objects(
        self,
        path: str,
        query: Mapping[str, object],
        *,
        by_offset: bool = False,
        on_headers: Callable[[Mapping[str, str]], object] = lambda _: None,
    ) -> Iterator[dict[str, Any]]:
        """Yield a download's JSON lines once each, however often the download is interrupted.

        Without ``by_offset``, it is read again from its start, and must begin as it did before.
        """
        given, digest, retries = 0, sha256(), Retries(self._retry_for)
        for tries in count():
            try:
                if tries:  # this leaves a frozen scheduler sooner than the download would
                    self.http.get(api("whoami"))
                offset = {"offset": given} if by_offset else {}
                lines = self._lines(path, {**query, **offset}, on_headers)
                if not by_offset:
                    _skip(lines, given, digest.digest())
                for line in lines:
                    digest.update(line)
                    given += 1
                    retries.reset()
                    yield _parse(line)
                return
            except UnavailableError as error:
                retries.pause_or_raise(error)

    def _lines(
        self,
        path: str,
        query: Mapping[str, object],
        on_headers: Callable[[Mapping[str, str]], object],
    ) -> Iterator[bytes]:
        from urllib3.exceptions import HTTPError

        timeout = None if path.endswith("/items") else SILENT_DOWNLOAD_SECONDS
        reply = self.http.send("GET", path, query=query, timeout=timeout, preload=False)
        try:
            on_headers(reply.headers)
            rest = b""
            for piece in reply.stream():
                *whole, rest = (rest + piece).split(b"\n")
                yield from whole
        except HTTPError as error:
            raise UnavailableError(f"the download was cut short ({root_cause(error)})") from error
        finally:
            reply.close()
        if rest:
            raise UnavailableError("the download ended in the middle of a line")


class Retries:
    """The pauses between tries. The time that is allowed runs from the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._failures, self._deadline = seconds, 0, 0.0

    def reset(self) -> None:
        self._failures = 0

    def pause_or_raise(self, error: Exception) -> None:
        if not self._failures:
            self._deadline = time.monotonic() + self._seconds
        self._failures += 1
        if time.monotonic() >= self._deadline:
            raise error
        pause = exponential(self._failures, first=0.1, maximum=MAX_PAUSE_SECONDS)
        time.sleep(pause * random.uniform(0.5, 1))


def _skip(lines: Iterator[bytes], number: int, expected_digest: bytes) -> None:
    digest = sha256()
    for _, line in zip(range(number), lines, strict=False):
        digest.update(line)
    if digest.digest() != expected_digest:
        raise ConflictError(CHANGED)


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise ServerError("the reply is not JSON; check that the URL is a scheduler's") from None
