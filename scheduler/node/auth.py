"""HTTP authentication for a node: its pages and API need one of the cluster's tokens."""

# mypy: allow-untyped-calls

import hmac
import json
import time
from typing import Any

from twisted.internet import threads
from twisted.python.failure import Failure
from twisted.web import server

from crawlplatform.errors import (
    BusyError,
    CrawlError,
    ForbiddenError,
    ServerError,
    TooLargeError,
    UnavailableError,
)
from crawlplatform.protocol import Role
from scheduler.credentials import CHALLENGE, token_of
from scheduler.node.context import NodeContext
from scheduler.policy.units import show_size
from scheduler.policy.uploads import max_upload_bytes

CACHE_SECONDS = 2
# During a scheduler outage, recently accepted tokens can still read the node's logs.
OUTAGE_CACHE_SECONDS = 3600
# Twisted stores a whole body before it processes the request. Past this, the token comes first.
UNCHECKED_BODY_BYTES = 64 * 1024


class TokenChecker:
    def __init__(self, node: NodeContext) -> None:
        self._node = node
        self._accepted_at: dict[str, float] = {}

    def is_scheduler(self, token: str) -> bool:
        return hmac.compare_digest(token, self._node.options.key)

    def check(self, token: str) -> None:
        """Raise unless the token may read. This blocks while it asks the scheduler."""
        age = time.monotonic() - self._accepted_at.get(token, -float("inf"))
        if age < CACHE_SECONDS:
            return
        try:
            caller = self._node.scheduler.with_token(token).get("/api/whoami")
        except (UnavailableError, ServerError):
            if age < OUTAGE_CACHE_SECONDS:
                return
            raise
        except CrawlError:
            self._accepted_at.pop(token, None)
            raise
        if not Role(caller["role"]).covers(Role.READ):
            raise ForbiddenError("this needs a token with the role read, submit or admin")
        self._accepted_at[token] = time.monotonic()


class AuthenticatedSite(server.Site):
    def __init__(self, root: Any, tokens: TokenChecker) -> None:
        super().__init__(root, AuthenticatedRequest, parsePOSTFormSubmission=False)
        self.tokens = tokens

    def log(self, request: Any) -> None:
        """Write no access log, because a query string may hold a spider's arguments."""


class AuthenticatedRequest(server.Request):
    token = ""
    from_scheduler = False
    _size = 0
    _refusal: Failure | None = None
    """Why the rest of the body is being discarded."""

    def handleContentChunk(self, data: bytes) -> None:
        if self._size <= UNCHECKED_BODY_BYTES < self._size + len(data):
            self._pause_to_check_token()
        self._size += len(data)
        if self._refusal is None and self._size <= self._max_size():
            super().handleContentChunk(data)

    def process(self) -> None:
        tokens = self._tokens()
        self.setHeader("X-Content-Type-Options", "nosniff")
        if self._refusal is not None:
            self.respond_with_error(self._refusal)
            return
        try:
            self.token = token_of(self.method.decode("latin-1"), self._header)
            if self._size > self._max_size():
                raise TooLargeError(f"body: it is over the limit of {show_size(self._max_size())}")
        except CrawlError:
            self.respond_with_error(Failure())
            return
        self.from_scheduler = tokens.is_scheduler(self.token)
        if self.from_scheduler and self.path in (b"/schedule.json", b"/checkegg.json"):
            super().process()
        else:
            checked = threads.deferToThread(tokens.check, self.token)
            checked.addCallbacks(lambda _: self._process_if_connected(), self.respond_with_error)

    def respond(self, status: int, body: bytes) -> None:
        if not self._connected():
            return
        self.setResponseCode(status)
        self.setHeader("Content-Type", "application/json")
        self.setHeader("Content-Length", str(len(body)))
        if status == 401:
            self.setHeader("WWW-Authenticate", CHALLENGE)
        self.write(body)
        self.finish()

    def respond_with_error(self, failure: Failure) -> None:
        status = failure.value.status if isinstance(failure.value, CrawlError) else 500
        if isinstance(failure.value, BusyError):
            self.setHeader("Retry-After", str(failure.value.retry_after))
        body = {"status": "error", "message": failure.getErrorMessage()}
        self.respond(status, json.dumps(body).encode())

    def body(self) -> bytes:
        assert self.content is not None
        self.content.seek(0)
        return bytes(self.content.read())

    def _pause_to_check_token(self) -> None:
        tokens = self._tokens()
        transport: Any = self.channel.transport

        def check() -> None:
            token = token_of("GET", self._header)  # the method is not known until the body ends
            if not tokens.is_scheduler(token):
                tokens.check(token)

        def resume(refusal: Failure | None) -> None:
            self._refusal = refusal
            transport.resumeProducing()

        transport.pauseProducing()
        threads.deferToThread(check).addBoth(resume)

    def _tokens(self) -> TokenChecker:
        tokens: TokenChecker = self.channel.site.tokens  # type: ignore[attr-defined]
        return tokens

    def _max_size(self) -> int:
        return max_upload_bytes(self._header("content-type") or "")

    def _header(self, name: str) -> str | None:
        value = self.getHeader(name.encode())
        return None if value is None else value.decode("latin-1")

    def _connected(self) -> bool:
        return self.channel is not None

    def _process_if_connected(self) -> None:
        if self._connected():
            super().process()
