"""The local proxy through which all of the browser's connections go.

Playwright neither reports a connection before it is made nor lets a context change its proxy. So
each context has a route here, and the address guard checks each connection.
"""

import asyncio
import socket

from crawlplatform.engines.browser.tls_bridge import TlsBridge
from crawlplatform.exceptions import RequestLostError
from crawlplatform.guard.address_guard import AddressGuard
from crawlplatform.proxies import upstream
from crawlplatform.proxies.heads import Streams
from crawlplatform.proxies.local_proxy import USER, LocalProxy, Route


class BrowserProxy(LocalProxy):
    def __init__(self, guard: AddressGuard, bridge: TlsBridge | None = None) -> None:
        super().__init__()
        self._guard, self.bridge = guard, bridge
        self._server = asyncio.ensure_future(self._start_server())

    def settings_for(self, route: Route) -> dict[str, str]:
        """Return Playwright's proxy settings."""
        return {
            "server": f"http://127.0.0.1:{self.port}",
            "username": USER,
            "password": route.token,
            "bypass": "<-loopback>",
        }

    async def close(self) -> None:
        (await self._server).close()
        for route in list(self._routes.values()):
            self.close_route(route)

    async def _connect(self, route: Route, host: str, port: int) -> Streams:
        if (link := route.upstream) is None:
            return await self._connect_directly(host, port)
        await self._guard.check_host(host, port)
        return await upstream.connect(link)

    def _reply_to(self, error: Exception, *, is_tunnel: bool) -> bytes:
        """Send nothing, since the browser would take an error page for the site's."""
        return b""

    async def _open_tunnel(self, client: Streams, remote: Streams, host: str, port: int) -> None:
        # A tunnel to port 80 carries a WebSocket without TLS.
        if not (self.bridge and port != 80 and self.bridge.is_needed_for(host)):
            return await super()._open_tunnel(client, remote, host, port)
        await self.bridge.secure_site(remote[1], host)
        await super()._open_tunnel(client, remote, host, port)
        return await self.bridge.secure_browser(client[1])

    async def _connect_directly(self, host: str, port: int) -> Streams:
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
