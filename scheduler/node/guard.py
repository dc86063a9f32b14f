"""Lets nobody into a node's pages and API without a token of the cluster."""

import hmac
import json
import time
from typing import Any

from twisted.internet import threads
from twisted.python.failure import Failure
from twisted.web import server

from crawlplatform.errors import CrawlError, ForbiddenError, TooLargeError, UnavailableError
from crawlplatform.protocol import MAX_EGG_BYTES, MB, Role
from scheduler.credentials import CHALLENGE, token_of
from scheduler.node.machine import Machine

MAX_BODY_BYTES = MAX_EGG_BYTES + MB
TRUST_SECONDS = 2
# While the scheduler is away, those who were let in lately can still read the node's logs.
OUTAGE_TRUST_SECONDS = 3600


class Guard:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._admitted_at: dict[str, float] = {}

    def is_scheduler(self, token: str) -> bool:
        return hmac.compare_digest(token, self._machine.options.key)

    def admit(self, token: str) -> None:
        """Blocks while it asks the scheduler, since only that knows the tokens."""
        age = time.monotonic() - self._admitted_at.get(token, -float("inf"))
        if age < TRUST_SECONDS:
            return
        try:
            caller = self._machine.scheduler.with_token(token).get("/api/whoami")
        except UnavailableError:
            if age < OUTAGE_TRUST_SECONDS:
                return
            raise
        except CrawlError:
            self._admitted_at.pop(token, None)
            raise
        if not Role(caller["role"]).covers(Role.READ):
            raise ForbiddenError("this needs a token with the role read, submit or admin")
        self._admitted_at[token] = time.monotonic()


class GuardedSite(server.Site):
    def __init__(self, root: Any, guard: Guard) -> None:
        super().__init__(root, GuardedRequest, parsePOSTFormSubmission=False)
        self.guard = guard

    def log(self, request: Any) -> None:
        """No access log: a query string may hold a spider's arguments."""


class GuardedRequest(server.Request):
    token = ""
    from_scheduler = False
    _size = 0

    def handleContentChunk(self, data: bytes) -> None:
        self._size += len(data)
        if self._size <= MAX_BODY_BYTES:
            super().handleContentChunk(data)

    def process(self) -> None:
        guard: Guard = self.channel.site.guard  # type: ignore[attr-defined]
        self.setHeader("X-Content-Type-Options", "nosniff")
        try:
            self.token = token_of(self.method.decode("latin-1"), self._header)
            if self._size > MAX_BODY_BYTES:
                raise TooLargeError(f"body: it is over the limit of {MAX_EGG_BYTES // MB}MB")
        except CrawlError:
            self.refuse(Failure())
            return
        self.from_scheduler = guard.is_scheduler(self.token)
        if self.from_scheduler and self.path in (b"/schedule.json", b"/checkegg.json"):
            super().process()
        else:
            checked = threads.deferToThread(guard.admit, self.token)
            checked.addCallbacks(lambda _: self._process_if_connected(), self.refuse)

    def answer(self, status: int, body: bytes) -> None:
        if not self._connected():
            return
        self.setResponseCode(status)
        self.setHeader("Content-Type", "application/json")
        self.setHeader("Content-Length", str(len(body)))
        if status == 401:
            self.setHeader("WWW-Authenticate", CHALLENGE)
        self.write(body)
        self.finish()

    def refuse(self, failure: Failure) -> None:
        status = failure.value.status if isinstance(failure.value, CrawlError) else 500
        body = {"status": "error", "message": failure.getErrorMessage()}
        self.answer(status, json.dumps(body).encode())

    def body(self) -> bytes:
        assert self.content is not None
        self.content.seek(0)
        return bytes(self.content.read())

    def _header(self, name: str) -> str | None:
        value = self.getHeader(name.encode())
        return None if value is None else value.decode("latin-1")

    def _connected(self) -> bool:
        return self.channel is not None

    def _process_if_connected(self) -> None:
        if self._connected():
            super().process()
