"""A forward proxy on loopback, whose clients never learn an upstream proxy's password.

A client logs in with the token of a route, which names the upstream proxy for its connections. The
tokens also keep the machine's other users out.
"""

import asyncio
import base64
import secrets
import socket
import struct
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from crawlplatform.exceptions import ProxyUnreachableError, RequestLostError
from crawlplatform.http1 import MalformedReplyError
from crawlplatform.http1.head import Head, HeadReader
from crawlplatform.rules.proxy import Proxy

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

USER = "crawl"
CONNECT_SECONDS = 30
FORWARDING_ERRORS = (OSError, EOFError, ValueError, RequestLostError, asyncio.LimitOverrunError)
END_OF_HEAD = b"\r\n\r\n"
READ_BYTES = 2**16
CHALLENGE = (
    b"HTTP/1.1 407 Proxy Authentication Required\r\n"
    b'Proxy-Authenticate: Basic realm="crawl"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n'
)


@dataclass(eq=False)
class Route:
    token: str = field(default_factory=lambda: secrets.token_hex(16), repr=False)
    is_open: bool = False
    """Connections are refused until a request's permit has chosen the upstream proxy, or none."""
    upstream: Proxy | None = None
    last_error: Exception | None = None
    connections: set[asyncio.StreamWriter] = field(default_factory=set)

    def set_upstream(self, upstream: Proxy | None) -> None:
        if upstream != self.upstream:
            self.disconnect()
        self.upstream, self.is_open, self.last_error = upstream, True, None

    def disconnect(self) -> None:
        for writer in self.connections:
            writer.transport.abort()


class LocalProxy(ABC):
    def __init__(self) -> None:
        self._routes: dict[str, Route] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]

    def open_route(self) -> Route:
        route = Route()
        self._routes[route.token] = route
        return route

    def close_route(self, route: Route) -> None:
        self._routes.pop(route.token, None)
        route.disconnect()

    @abstractmethod
    async def _connect(self, route: Route, host: str, port: int) -> Streams:
        """Connect to the route's upstream proxy or, if it has none, to the host."""

    async def _open_tunnel(self, client: Streams, remote: Streams, host: str, port: int) -> None:
        client[1].write(_head("HTTP/1.1 200 OK", []))

    async def _start_server(self) -> asyncio.Server:
        return await asyncio.start_server(self._serve, sock=self._listener)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        route = None
        try:
            start_line, *headers = await _read_head(reader)
            if (route := self._route_of(headers)) is None:
                writer.write(CHALLENGE)
            elif route.is_open:
                route.connections.add(writer)
                await self._forward((reader, writer), route, start_line, headers)
        except FORWARDING_ERRORS as error:
            # Just close the connection. The client would take an error page for the site's.
            if route:
                route.last_error = error
        finally:
            if route:
                route.connections.discard(writer)
            writer.close()

    def _route_of(self, headers: list[str]) -> Route | None:
        for header in headers:
            if header.lower().startswith("proxy-authorization:"):
                login = base64.b64decode(header.split()[-1]).decode()
                return self._routes.get(login.partition(":")[2])
        return None

    async def _forward(
        self, client: Streams, route: Route, start_line: str, headers: list[str]
    ) -> None:
        method, target, version = start_line.split(" ")
        url, upstream = urlsplit(f"//{target}" if method == "CONNECT" else target), route.upstream
        host, port = url.hostname or "", url.port or 80
        async with asyncio.timeout(CONNECT_SECONDS):
            remote = await self._connect(route, host, port)
        try:
            authorization = upstream.authorization if upstream else ""
            login = [f"Proxy-Authorization: {authorization}"] if authorization else []
            if method == "CONNECT":
                if upstream:
                    remote[1].write(_head(start_line, [f"Host: {target}", *login]))
                    await _expect_tunnel(remote[0])
                await self._open_tunnel(client, remote, host, port)
            else:
                path = target if upstream else "/" + target.split("/", 3)[3]
                forwarded = [*_single_request(headers), *login]
                remote[1].write(_head(f"{method} {path} {version}", forwarded))
            await _relay(client, remote, is_tunnel=method == "CONNECT")
        finally:
            remote[1].close()


async def connect_upstream(proxy: Proxy) -> Streams:
    try:
        return await asyncio.open_connection(proxy.host, proxy.port)
    except OSError as error:
        raise ProxyUnreachableError(error.strerror) from None


async def _expect_tunnel(reader: asyncio.StreamReader) -> None:
    if (status := _status((await _read_head(reader))[0])) != "200":
        raise OSError(f"the proxy answered HTTP {status}")


async def _relay(client: Streams, remote: Streams, *, is_tunnel: bool) -> None:
    async def relay_response() -> None:
        if is_tunnel:
            await _pipe(remote[0], client[1])
            return
        start, ends_at_close = await _start_of_reply(remote[0])
        client[1].write(start)
        await _pipe(remote[0], client[1])
        if ends_at_close and remote[0].exception():
            _reset(client[1])  # after a plain close, the client would take the body for whole

    directions = (_pipe(client[0], remote[1]), relay_response())
    tasks = [asyncio.ensure_future(each) for each in directions]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _start_of_reply(remote: asyncio.StreamReader) -> tuple[bytes, bool]:
    """Read a reply's head, rewrite it to end the connection, and return it with what followed it.

    Also return whether only the end of the connection marks the end of the body.
    """
    reader = HeadReader()
    try:
        while data := await remote.read(READ_BYTES):
            if head := reader.feed(data):
                return _rewritten(head) + reader.unread, not head.has_framing
    except MalformedReplyError:  # a browser may still show it, and then closes the connection
        return bytes(reader.unread), True
    if redirect := reader.finish():
        return _rewritten(redirect), False
    raise OSError("the connection closed before the site had sent a reply's headers")


def _rewritten(head: Head) -> bytes:
    if head.status == 407:  # the client would take it for this proxy's
        raise OSError("the proxy answered HTTP 407")
    start_line = b"HTTP/%d.%d %03d %s" % (*head.version, head.status, head.reason)
    headers = [b": ".join(each).decode("latin-1") for each in head.headers]
    return _head(start_line.decode("latin-1"), _single_request(headers))


def _reset(writer: asyncio.StreamWriter) -> None:
    linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()


async def _read_head(reader: asyncio.StreamReader) -> list[str]:
    return (await reader.readuntil(END_OF_HEAD)).decode("latin-1").strip().split("\r\n")


def _head(start_line: str, headers: list[str]) -> bytes:
    return "\r\n".join([start_line, *headers]).encode("latin-1") + END_OF_HEAD


def _single_request(headers: list[str]) -> list[str]:
    """Allow one request per connection, or later ones, to any host, would pass unchecked."""
    kept = (each for each in headers if not each.lower().startswith(("proxy-", "connection:")))
    return [*kept, "Connection: close"]


def _status(start_line: str) -> str:
    return start_line.partition(" ")[2][:3]
