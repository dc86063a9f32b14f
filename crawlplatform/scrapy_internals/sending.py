"""Lets an observer see when Scrapy's HTTP/1.1 client sends a request, and delay the sending.

The change applies to the whole process, and so to handlers that extend or wrap Scrapy's.
"""

# ruff: noqa: N802

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any, Protocol

from scrapy import Request
from scrapy.core.downloader.handlers import http11
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import call_later
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectionLost
from twisted.protocols.tls import TLSMemoryBIOProtocol
from twisted.python.failure import Failure
from twisted.web.client import ResponseNeverReceived, _RetryingHTTP11ClientProtocol

FIRST_POLL_SECONDS = 0.001
POLL_GROWTH = 1.2


class SendObserver(Protocol):
    def on_connecting(self) -> None:
        """Called when the client starts on the request."""

    def is_too_late(self) -> bool:
        """Asked once there is a connection. If so, the client awaits ``wait_for_new_place``."""

    async def wait_for_new_place(self) -> None: ...

    def on_sent(self) -> None:
        """Called soon after the operating system has taken the request's last byte."""

    async def wait_to_resend(self) -> None:
        """Awaited before Twisted repeats a request that a reused connection left unanswered."""


@cache
def observe_sending(observer_of: Callable[[Crawler, Request], SendObserver | None]) -> None:
    get_agent = http11._ScrapyAgent._get_agent

    def get_observed_agent(owner: Any, request: Request, timeout: float) -> Any:
        agent: Any = get_agent(owner, request, timeout)
        if observer := observer_of(owner._crawler, request):
            agent._pool = ObservedPool(agent._pool, observer)
        return agent

    http11._ScrapyAgent._get_agent = get_observed_agent  # type: ignore[method-assign,assignment]


class ObservedPool:
    """Stands in for Twisted's connection pool, for one request."""

    def __init__(self, pool: Any, observer: SendObserver) -> None:
        self._pool, self._observer = pool, observer
        self.persistent = pool.persistent

    def getConnection(self, key: object, endpoint: object) -> Any:
        self._observer.on_connecting()
        connecting = self._pool.getConnection(key, endpoint)
        return connecting.addCallback(ObservedConnection, self._observer)


class ObservedConnection:
    def __init__(self, connection: Any, observer: SendObserver) -> None:
        self._connection = self._protocol = connection
        self._observer = observer
        if isinstance(connection, _RetryingHTTP11ClientProtocol):
            self._protocol = connection._clientProtocol
            connection._newConnection = partial(self._reconnect, connection._newConnection)
        self._socket, self._tls = _layers_of(self._protocol.transport)

    def request(self, request: object) -> Any:
        if not self._observer.is_too_late():
            return self._send(request)
        waiting = _cancellable(self._observer.wait_for_new_place())
        return waiting.addCallbacks(lambda _: self._send(request), self._hang_up)

    def _send(self, request: object) -> Any:
        """Send at once. Twisted would wait for the reactor's next turn, which can be far off."""
        if self._protocol.state != "QUIESCENT":  # the site closed the connection during the wait
            raise ResponseNeverReceived([Failure(ConnectionLost())])  # type: ignore[no-untyped-call]
        response = self._connection.request(request)
        if self._tls:
            self._tls._aggregator.flush()
        self._socket.doWrite()  # if this fails, so does the reactor's own try, which reports it
        self._poll(FIRST_POLL_SECONDS)
        return response

    def _poll(self, interval: float) -> None:
        """Wait out a TLS handshake or a long body. Twisted does not say when it has sent either."""
        if not self._socket.connected:
            return
        if self._socket.dataBuffer or self._socket._tempDataBuffer or self._is_in_handshake():
            call_later(interval, self._poll, interval * POLL_GROWTH)
        else:
            self._observer.on_sent()

    def _is_in_handshake(self) -> bool:
        return bool(self._tls) and (not self._tls._handshakeDone or bool(self._tls._appSendBuffer))

    def _hang_up(self, failure: Failure) -> Failure:
        self._socket.abortConnection()
        return failure

    def _reconnect(self, connect: Callable[[], Any]) -> Any:
        waiting = _cancellable(self._observer.wait_to_resend())
        return waiting.addCallback(lambda _: connect()).addCallback(type(self), self._observer)


def _layers_of(transport: Any) -> tuple[Any, Any]:
    """Return a connection's TCP layer, and its TLS layer if it has one."""
    if isinstance(transport, TLSMemoryBIOProtocol):
        return transport.transport, transport
    return transport, transport.protocol if transport.TLS else None  # as in a proxy's tunnel


def _cancellable(wait: Awaitable[None]) -> Deferred[None]:
    """Return a Deferred that fails as soon as it is cancelled, which the download timeout needs."""
    result: Deferred[None] = Deferred()
    deferred_from_coro(wait).chainDeferred(result)
    return result
