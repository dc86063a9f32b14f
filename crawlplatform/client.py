"""HTTP calls to the scheduler, through whichever of its replicas answers."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import IO, TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

from crawlplatform.backoff import exponential
from crawlplatform.errors import (
    BusyError,
    CrawlError,
    InvalidError,
    ServerError,
    UnavailableError,
    error_for,
)

# urllib3 is imported at the first call, since it would be a fifth of `crawlctl --help`'s time.
if TYPE_CHECKING:
    import urllib3

T = TypeVar("T")

CONNECT_SECONDS = 3.0
MAX_PAUSE_SECONDS = 2.0
MAX_SERVER_ERRORS = 24  # about half a minute of tries


def parse_urls(text: str, name: str = "CRAWL_URL") -> list[str]:
    """Split a value of CRAWL_URL into the scheduler's addresses."""
    urls = [url.strip().rstrip("/") for url in text.split(",") if url.strip()]
    if not urls or any(not url.startswith(("http://", "https://")) or "@" in url for url in urls):
        raise InvalidError(
            f"{name} must hold the scheduler's addresses, separated by commas and without "
            "credentials, such as http://127.0.0.1:6800"
        )
    return urls


def api(*parts: str) -> str:
    """Build a path under /api. Each part is quoted, so that user input stays one segment."""
    return "/".join(["/api", *(quote(part, safe="", errors="replace") for part in parts)])


class Client:
    """Safe to share between threads. It stays with a replica until that one fails.

    A call that the schedulers refuse as too busy is repeated for up to ``timeout`` seconds.
    ``on_busy`` is given the first refusal of each such call.
    """

    def __init__(
        self,
        urls: Sequence[str],
        token: str,
        *,
        timeout: float = 30,
        on_busy: Callable[[BusyError], object] = lambda _: None,
    ) -> None:
        if not (token.isascii() and token.isprintable()):
            raise InvalidError("the token holds a character that no token has; copy it again")
        self.urls = list(urls)
        self._token = token
        self._timeout = timeout
        self._on_busy = on_busy
        self._current = 0

    def with_token(self, token: str) -> "Client":
        other = Client(self.urls, token, timeout=self._timeout, on_busy=self._on_busy)
        other._current = self._current
        return other

    def get(self, path: str, **query: object) -> Any:
        return decode(self.send("GET", path, query=query))

    def call(self, method: str, path: str, message: Any = None, *, once: bool = False) -> Any:
        """Send a pydantic model or plain data as JSON, and return the decoded reply."""
        if hasattr(message, "model_dump"):
            message = message.model_dump(mode="json")
        body = b"" if message is None else json.dumps(message, default=str).encode()
        reply = self.send(method, path, body=body, once=once)
        return decode(reply) if reply.data else None

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
        from urllib3.exceptions import HTTPError

        reply = self.send("GET", path, query=query, preload=False)
        try:
            yield from reply.stream()
        except HTTPError as error:
            raise UnavailableError("the scheduler's reply was cut short; ask again") from error
        finally:
            reply.close()

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: bytes | IO[bytes] | None = None,
        content_type: str = "application/json",
        timeout: float | None = None,
        preload: bool = True,
        once: bool = False,
    ) -> "urllib3.BaseHTTPResponse":
        """Try each replica in turn. With ``once``, never repeat a call that may have arrived."""
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            path = f"{path}?{urlencode(given, doseq=True)}"
        deadline, is_first_try = time.monotonic() + self._timeout, True
        while True:
            try:
                return self._try_replicas(method, path, body, content_type, timeout, preload, once)
            except BusyError as error:
                # The pause is random, so that callers who were refused together do not return so.
                pause = max(error.retry_after, 0.1) * random.uniform(1, 2)
                if time.monotonic() + pause > deadline:
                    raise
                if is_first_try:
                    self._on_busy(error)
            is_first_try = False
            time.sleep(pause)

    def _try_replicas(
        self,
        method: str,
        path: str,
        body: bytes | IO[bytes] | None,
        content_type: str,
        timeout: float | None,
        preload: bool,
        once: bool,
    ) -> "urllib3.BaseHTTPResponse":
        from urllib3 import Timeout
        from urllib3.exceptions import ConnectTimeoutError, HTTPError

        first = self._current
        failures: list[CrawlError] = []
        for step in range(len(self.urls)):
            self._current = (first + step) % len(self.urls)
            url = self.urls[self._current]
            try:
                reply = _pool().request(
                    method,
                    url + path,
                    body=body,
                    headers={
                        "Authorization": f"Bearer {self._token}",
                        "Content-Type": content_type,
                    },
                    timeout=Timeout(connect=CONNECT_SECONDS, read=timeout or self._timeout),
                    preload_content=preload,
                )
            except HTTPError as error:
                failures.append(UnavailableError(f"{url} does not answer ({root_cause(error)})"))
                arrived = not isinstance(error, ConnectTimeoutError)
            else:
                if reply.status < 300:
                    return reply
                failures.append(_error(reply, url))
                if reply.status < 500:
                    raise failures[-1]
                arrived = not isinstance(failures[-1], BusyError)
            if once and arrived:
                raise failures[-1]
            if body is not None and not isinstance(body, bytes):
                body.seek(0)
        # A replica that is down must not make another replica's bug or refusal look like an outage.
        telling = (
            each for kind in (ServerError, BusyError) for each in failures if isinstance(each, kind)
        )
        raise next(telling, failures[-1])


def persist(call: Callable[[], T], give_up: threading.Event | None = None) -> T:
    """Repeat an idempotent call until it succeeds, or until ``give_up`` is set.

    An outage may last any time. A ServerError is likely to be a bug, so its tries are limited.
    """
    give_up = give_up or threading.Event()
    failures = server_errors = 0
    while True:
        try:
            return call()
        except (UnavailableError, ServerError) as error:
            failures += 1
            server_errors += isinstance(error, ServerError)
            pause = exponential(failures, first=0.1, maximum=MAX_PAUSE_SECONDS)
            if server_errors >= MAX_SERVER_ERRORS or give_up.wait(pause * random.uniform(0.5, 1)):
                raise


@cache
def _pool() -> "urllib3.PoolManager":
    from urllib3 import PoolManager

    return PoolManager(num_pools=256, maxsize=8, retries=False)


def decode(reply: "urllib3.BaseHTTPResponse") -> Any:
    try:
        return reply.json()
    except ValueError:
        raise ServerError("the reply is not JSON; check that CRAWL_URL is a scheduler") from None


def _error(reply: "urllib3.BaseHTTPResponse", url: str) -> CrawlError:
    message, seconds = _message(reply, url), reply.headers.get("Retry-After", "")
    if reply.status == BusyError.status and seconds.isdecimal():
        return BusyError(message, retry_after=int(seconds))
    return error_for(reply.status, message)


def _message(reply: "urllib3.BaseHTTPResponse", url: str) -> str:
    from urllib3.exceptions import HTTPError

    try:
        return str(reply.json()["message"])
    except (ValueError, KeyError, TypeError, HTTPError):
        if reply.status == ServerError.status:
            return f"{url} answered HTTP 500; its log has the cause"
        return f"{url} answered HTTP {reply.status}, and not in the way that crawlplatform does"


def root_cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return str(getattr(error, "strerror", None) or error)
