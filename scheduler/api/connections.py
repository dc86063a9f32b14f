"""The scheduler's HTTP connections: uvicorn's, with limits on those that have no call open."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from scheduler.api.errors import error_response
from scheduler.policy.units import show_size
from scheduler.sockets import max_connections

IDLE_SECONDS = 75
MAX_HEAD_BYTES = 128 * 1024


class HttpConnection(HttpToolsProtocol):
    """A connection is idle from its start, or the end of a reply, until a whole head has arrived.

    uvicorn's own timer misses a caller who never sends a request or never finishes one. The
    application finds its connection in ``request.state.connection``.
    """

    _idle: dict["HttpConnection", asyncio.TimerHandle] = {}
    """The idle connections, oldest first, each with the timer that will close it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._head_bytes: int | None = None  # None unless a head is arriving
        self._is_lost = False
        self._when_lost: list[Callable[[], None]] = []

    def abort(self) -> None:
        """Close at once. ``transport.close()`` would wait for the caller to read what is left."""
        self._stop_idling()
        self.transport.abort()

    @contextmanager
    def if_lost(self, callback: Callable[[], None]) -> Iterator[None]:
        """Call back if the connection ends before the block does."""
        if self._is_lost:
            callback()
        self._when_lost.append(callback)
        try:
            yield
        finally:
            self._when_lost.remove(callback)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idling()
        # Refusing the new connection would shut out heartbeats too.
        if len(self.connections) > max_connections():
            next(iter(self._idle)).abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_idling()
        self._is_lost = True
        for callback in self._when_lost:
            callback()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope["state"]["connection"] = self
        self._head_bytes = 0

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_idling()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if not (self.pipeline or self._is_lost):
            self._start_idling()
        super().on_response_complete()

    def _start_idling(self) -> None:
        self._idle[self] = self.loop.call_later(IDLE_SECONDS, self.transport.close)

    def _stop_idling(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _refuse_head(self) -> None:
        limit = show_size(MAX_HEAD_BYTES)
        reply = error_response(431, f"the address and headers are over the limit of {limit}")
        headers = (b"%s: %s\r\n" % each for each in (*reply.raw_headers, (b"connection", b"close")))
        self.transport.write(b"".join([STATUS_LINE[431], *headers, b"\r\n", reply.body]))
        self.transport.close()
