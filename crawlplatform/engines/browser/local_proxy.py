"""A forward proxy on loopback, through which all of the browser's connections go.

Playwright neither reports a connection before it is made nor lets a context change its proxy. So
each context has a route here, which names the upstream proxy for its connections. The browser never
learns an upstream proxy's password.
"""

import asyncio
import base64
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from crawlplatform.exceptions import ProxyUnreachableError, RequestLostError
from crawlplatform.guard.address_guard import AddressGuard
from crawlplatform.rules.proxy import Proxy

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECT_SECONDS = 30
FORWARDING_ERRORS = (OSError, EOFError, ValueError, RequestLostError, asyncio.LimitOverrunError)
END_OF_HEAD = b"\r\n\r\n"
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


class LocalProxy:
    def __init__(self, guard: AddressGuard) -> None:
        self._guard = guard
        self._routes: dict[str, Route] = {}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._server = asyncio.ensure_future(asyncio.start_server(self._serve, sock=self._listener))

    def open_route(self) -> Route:
        route = Route()
        self._routes[route.token] = route
        return route

    def close_route(self, route: Route) -> None:
        self._routes.pop(route.token, None)
        route.disconnect()

    def settings_for(self, route: Route) -> dict[str, str]:
        """Return Playwright's proxy settings. The password keeps other local users out."""
        server = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        return {
            "server": server,
            "username": "crawl",
            "password": route.token,
            "bypass": "<-loopback>",
        }

    async def close(self) -> None:
        (await self._server).close()
        for route in list(self._routes.values()):
            self.close_route(route)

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
            # Just close the connection. The browser would take an error page for the site's.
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
        self, browser: Streams, route: Route, start_line: str, headers: list[str]
    ) -> None:
        method, target, version = start_line.split(" ")
        url, upstream = urlsplit(f"//{target}" if method == "CONNECT" else target), route.upstream
        async with asyncio.timeout(CONNECT_SECONDS):
            if upstream:
                await self._guard.check_host(url.hostname or "", url.port or 80)
                remote = await _connect_upstream(upstream)
            else:
                remote = await self._connect(url.hostname or "", url.port or 80)
        try:
            authorization = upstream.authorization if upstream else ""
            login = [f"Proxy-Authorization: {authorization}"] if authorization else []
            if method == "CONNECT":
                if upstream:
                    remote[1].write(_head(start_line, [f"Host: {target}", *login]))
                    await _expect_tunnel(remote[0])
                browser[1].write(_head("HTTP/1.1 200 OK", []))
            else:
                path = target if upstream else "/" + target.split("/", 3)[3]
                forwarded = [*_single_request(headers), *login]
                remote[1].write(_head(f"{method} {path} {version}", forwarded))
            await _relay(browser, remote, is_tunnel=method == "CONNECT")
        finally:
            remote[1].close()

    async def _connect(self, host: str, port: int) -> Streams:
        """Connect to the exact address that was checked, since DNS may answer differently later."""
        loop = asyncio.get_running_loop()
        failure: Exception = OSError(f"{host} has no address")
        for *_, (address, *_) in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            try:
                self._guard.check_address(host, port, str(address))
                return await asyncio.open_connection(str(address), port)
            except (OSError, RequestLostError) as error:
                failure = error
        raise failure


async def _connect_upstream(proxy: Proxy) -> Streams:
    try:
        return await asyncio.open_connection(proxy.host, proxy.port)
    except OSError as error:
        raise ProxyUnreachableError(error.strerror) from None


async def _expect_tunnel(reader: asyncio.StreamReader) -> None:
    if (status := _status((await _read_head(reader))[0])) != "200":
        raise OSError(f"the proxy answered HTTP {status}")


async def _relay(browser: Streams, remote: Streams, *, is_tunnel: bool) -> None:
    async def relay_response() -> None:
        while not is_tunnel:
            start_line, *headers = await _read_head(remote[0])
            if _status(start_line) == "407":  # the browser would take it for this proxy's
                raise OSError("the proxy answered HTTP 407")
            if not _status(start_line).startswith("1"):
                browser[1].write(_head(start_line, _single_request(headers)))
                break
        await _pipe(remote[0], browser[1])

    directions = (_pipe(browser[0], remote[1]), relay_response())
    tasks = [asyncio.ensure_future(each) for each in directions]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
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
