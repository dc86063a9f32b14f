"""The middleware that every request passes: its limits and its token first, and then its body."""

from contextlib import suppress

import anyio
from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crawlplatform.errors import BusyError, CrawlError, InvalidError
from scheduler.api.authentication import Authenticator
from scheduler.api.capacity import SHARES, Call, Pool
from scheduler.api.connections import HttpConnection
from scheduler.api.errors import handle_error
from scheduler.api.limits import (
    ALL_LIMITS,
    ATTEMPTS,
    CLAIMS,
    HEARTBEATS,
    NODE_REPORTS,
    declared_body_bytes,
    limits_of,
    max_body_bytes,
)
from scheduler.credentials import token_of
from scheduler.policy.units import show_size
from scheduler.store.database import Database
from scheduler.store.workloads import Workload

# A caller who ignores Retry-After can be refused only twice a second.
REFUSAL_DELAY_SECONDS = 0.5
MAX_SENDER_STALL_SECONDS = 60
# A reader may be a pager or a slow import, and it loses its place anyway if another call needs it.
MAX_READER_STALL_SECONDS = 3600
# A reply is sent in pieces of this size, so that the connection's buffer holds no copy of it.
PIECE_BYTES = 64 * 1024
READING_METHODS = ("GET", "HEAD")


class Admission:
    def __init__(self, app: ASGIApp, db: Database, authenticator: Authenticator) -> None:
        self._app, self._db, self._authenticator = app, db, authenticator
        first = {limits: Pool(limits) for limits in (HEARTBEATS, NODE_REPORTS, CLAIMS)}
        # Items that wait only make larger batches, but a node whose reports wait counts as lost.
        first[ATTEMPTS] = Pool(ATTEMPTS, [first[NODE_REPORTS]])
        self._pools = {
            limits: Pool(limits, list(first.values()) if limits.workload == Workload.USERS else ())
            for limits in ALL_LIMITS
        } | first

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            # With a thread for every turn, one kind of call never waits for another's threads.
            threads = SHARES * sum(limits.running for limits in ALL_LIMITS)
            anyio.to_thread.current_default_thread_limiter().total_tokens = threads
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        if request.method not in READING_METHODS:
            await self._serve(request, send)
            return
        # Only a read is abandoned with its caller. A change that was sent is still made.
        with anyio.CancelScope() as reading, request.state.connection.if_lost(reading.cancel):
            await self._serve(request, send)

    async def _serve(self, request: Request, send: Send) -> None:
        limits = limits_of(request)
        try:
            async with self._pools[limits].admit(_credential(request)) as call:
                request.state.call = call
                request.state.db = self._db.for_workload(limits.workload)
                await self._check_and_run(request, Exchange(request, send, call))
        except BusyError as error:
            await anyio.sleep(REFUSAL_DELAY_SECONDS)
            response = await handle_error(request, error)
            await response(request.scope, request.receive, send)

    async def _check_and_run(self, request: Request, exchange: "Exchange") -> None:
        scope, app = request.scope, self._app
        try:
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL refuses it
                raise InvalidError("the address holds a NUL character; remove it")
            await self._authenticator.check(request, request.state.db)
            exchange.check_body_size(declared_body_bytes(request))
        except (CrawlError, HTTPException) as error:
            app = await handle_error(request, error)
        # No route reads the body of a GET. A stream calls `receive` only to hear of a disconnect.
        receive = request.receive if request.method in READING_METHODS else exchange.receive
        await app(scope, receive, exchange.send)


class Exchange:
    """Receives a call's body and sends its reply, without holding a turn while the caller lags."""

    def __init__(self, request: Request, send: Send, call: Call) -> None:
        self._receive, self._send, self._call = request.receive, send, call
        self._connection: HttpConnection = request.state.connection
        self._max_bytes = max_body_bytes(request)
        self._received_bytes = 0

    def check_body_size(self, size: int) -> None:
        # While FastAPI reads a body, it turns any error but an HTTPException into a 400.
        if size > self._max_bytes:
            limit = show_size(self._max_bytes)
            raise HTTPException(413, f"it is over the limit of {limit}; send less")

    async def receive(self) -> Message:
        async with self._call.idle():
            with (
                anyio.CancelScope() as waiting,
                self._call.waiting_for_caller(MAX_SENDER_STALL_SECONDS, waiting.cancel),
            ):
                message = await self._receive()
            if waiting.cancelled_caught:
                raise HTTPException(408, "it stalled, or arrived at under 1KB/s; send it again")
        size = len(message.get("body", b""))
        self._call.count_transferred(size)
        self._received_bytes += size
        self.check_body_size(self._received_bytes)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] != "http.response.body":
            async with self._call.idle():
                await self._send_piece(message)
            return
        self._call.end_turn()  # after each chunk of a stream, other calls go first
        body, has_more = message.get("body", b""), message.get("more_body", False)
        for start in range(0, len(body) or 1, PIECE_BYTES):
            end = start + PIECE_BYTES
            piece = {"body": body[start:end], "more_body": has_more or end < len(body)}
            await self._send_piece({**message, **piece})
        if has_more:
            await self._call.take_turn()

    async def _send_piece(self, message: Message) -> None:
        with self._call.waiting_for_caller(MAX_READER_STALL_SECONDS, self._connection.abort):
            await self._send(message)
        self._call.count_transferred(len(message.get("body", b"")))


def _credential(request: Request) -> str:
    """Tell callers apart without asking the database. Those with no token count as one caller."""
    with suppress(CrawlError):
        return token_of(request.method, request.headers.get)
    return request.headers.get("cookie", "")
