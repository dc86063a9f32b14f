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
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit

from crawlplatform.exceptions import RequestLostError
from crawlplatform.http1 import MalformedReplyError
from crawlplatform.http1.head import Head, HeadReader
from crawlplatform.proxies import upstream
from crawlplatform.proxies.errors import TUNNEL_REFUSED, ProxyDownError
from crawlplatform.proxies.heads import Streams, format_head, read_head
from crawlplatform.proxies.link import Link
from crawlplatform.rules.proxy import Scheme
from crawlplatform.rules.proxy_faults import TIMED_OUT

USER = "crawl"
CONNECT_SECONDS = 30
FORWARDING_ERRORS = (OSError, EOFError, ValueError, RequestLostError, asyncio.LimitOverrunError)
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
    upstream: Link | None = None
    last_error: Exception | None = None
    connections: set[asyncio.StreamWriter] = field(default_factory=set)

    def set_upstream(self, link: Link | None) -> None:
        if link is not self.upstream:
            self.disconnect()
        self.upstream, self.is_open, self.last_error = link, True, None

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
        client[1].write(format_head("HTTP/1.1 200 OK", []))

    @abstractmethod
    def _reply_to(self, error: Exception, *, is_tunnel: bool) -> bytes:
        """Return what to send to a client whose request could not be passed on."""

    async def _start_server(self) -> asyncio.Server:
        return await asyncio.start_server(self._serve, sock=self._listener)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        route = None
        try:
            start_line, *headers = await read_head(reader)
            if (route := self._route_of(headers)) is None:
                writer.write(CHALLENGE)
            elif route.is_open:
                route.connections.add(writer)
                await self._forward((reader, writer), route, start_line, headers)
        except FORWARDING_ERRORS as error:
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
        is_tunnel, link = method == "CONNECT", route.upstream
        url = urlsplit(f"//{target}" if is_tunnel else target)
        host, port = url.hostname or "", url.port or 80
        # An HTTP or HTTPS proxy forwards a plain request itself. All else needs a tunnel.
        takes_url = link is not None and link.proxy.scheme != Scheme.SOCKS5 and not is_tunnel
        try:
            async with _until_aborted(link):
                remote = await self._open(route, host, port, as_tunnel=not takes_url)
        except FORWARDING_ERRORS as error:
            client[1].write(self._reply_to(error, is_tunnel=is_tunnel))
            raise
        try:
            if is_tunnel:
                await self._open_tunnel(client, remote, host, port)
            elif not client[0].at_eof():  # or the client has given up, and has no permit now
                path = target if takes_url else "/" + target.split("/", 3)[3]
                login = upstream.login_headers(link.proxy) if link and takes_url else []
                forwarded = [*_single_request(headers), *login]
                remote[1].write(format_head(f"{method} {path} {version}", forwarded))
            async with _until_aborted(link):
                await _relay(client, remote, is_tunnel=is_tunnel)
        except ProxyDownError:
            _reset(client[1])  # after a plain close, the client might take the body for whole
            raise
        finally:
            remote[1].close()

    async def _open(self, route: Route, host: str, port: int, *, as_tunnel: bool) -> Streams:
        link = route.upstream
        async with asyncio.timeout(CONNECT_SECONDS):
            remote = await self._connect(route, host, port)
        try:
            if link:
                await upstream.handshake(link.proxy, remote)
            if link and as_tunnel:
                await upstream.open_tunnel(link.proxy, remote, host, port)
        except BaseException:
            remote[1].close()
            raise
        return remote


@asynccontextmanager
async def _until_aborted(link: Link | None) -> AsyncIterator[None]:
    """Interrupt the block with ProxyDownError if the link is aborted, from whichever thread."""
    if link is None:
        yield
        return
    loop = asyncio.get_running_loop()

    def expire() -> None:
        if abort in link.abort_callbacks and not limit.expired():
            limit.reschedule(0)

    abort = partial(loop.call_soon_threadsafe, expire)
    try:
        async with asyncio.timeout(None) as limit:
            link.abort_callbacks.add(abort)
            yield
    except TimeoutError:
        raise ProxyDownError(link.fault or TIMED_OUT) from None
    finally:
        link.abort_callbacks.discard(abort)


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
        raise OSError(f"{TUNNEL_REFUSED} HTTP 407")
    start_line = b"HTTP/%d.%d %03d %s" % (*head.version, head.status, head.reason)
    headers = [b": ".join(each).decode("latin-1") for each in head.headers]
    return format_head(start_line.decode("latin-1"), _single_request(headers))


def _reset(writer: asyncio.StreamWriter) -> None:
    if writer.is_closing():
        return
    linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(READ_BYTES):
            writer.write(data)
            await writer.drain()


def _single_request(headers: list[str]) -> list[str]:
    """Allow one request per connection, or later ones, to any host, would pass unchecked."""
    kept = (each for each in headers if not each.lower().startswith(("proxy-", "connection:")))
    return [*kept, "Connection: close"]
