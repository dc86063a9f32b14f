"""Counts the bytes on the sockets of Scrapy's HTTP/1.1 client, below TLS."""

# ruff: noqa: N802

from typing import Any, Protocol

from scrapy.core.downloader.handlers.http11 import TunnelError
from twisted.python.failure import Failure


class Meter(Protocol):
    def on_sent(self, size: int) -> None: ...

    def on_received(self, size: int) -> None: ...


class MeteredPool:
    """Stands in for Twisted's connection pool. Only requests with one meter share connections."""

    def __init__(self, pool: Any, meter: Meter) -> None:
        self._pool, self._meter = pool, meter
        self.persistent = pool.persistent

    def getConnection(self, key: object, endpoint: Any) -> Any:
        return self._pool.getConnection((key, self._meter), MeteredEndpoint(endpoint, self._meter))


class MeteredEndpoint:
    """Also ends a tunnel that is never opened, which Scrapy would leave waiting or connected."""

    def __init__(self, endpoint: Any, meter: Meter) -> None:
        self._endpoint, self._meter = endpoint, meter
        self._socket: Any = None

    def connect(self, factory: Any) -> Any:
        build = factory.buildProtocol
        factory.buildProtocol = lambda address: self._watch(build(address))
        self._connecting = self._endpoint.connect(factory)
        return self._connecting.addErrback(self._hang_up)

    def _watch(self, protocol: Any) -> Any:
        on_made, on_lost = protocol.makeConnection, protocol.connectionLost

        def make_connection(socket: Any) -> None:
            self._socket = socket
            _count_bytes(socket, self._meter)
            on_made(socket)

        def connection_lost(reason: Failure) -> None:
            on_lost(reason)
            if not self._connecting.called:
                self._connecting.errback(TunnelError("the proxy closed the connection"))

        protocol.makeConnection, protocol.connectionLost = make_connection, connection_lost
        return protocol

    def _hang_up(self, failure: Failure) -> Failure:
        if self._socket and self._socket.connected:
            self._socket.abortConnection()
        return failure


def _count_bytes(socket: Any, meter: Meter) -> None:
    write, receive = socket.writeSomeData, socket._dataReceived

    def counted_write(data: bytes) -> Any:
        if isinstance(written := write(data), int):  # or else it is an error
            meter.on_sent(written)
        return written

    def counted_receive(data: bytes) -> Any:
        if data:
            meter.on_received(len(data))
        return receive(data)

    socket.writeSomeData, socket._dataReceived = counted_write, counted_receive
