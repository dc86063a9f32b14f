"""Keeps the logins of the pool's proxies off the requests that use them.

A project's download handlers and extensions see each request, and may log it, archive it or send
its headers to a service. So a request only gets the address of a relay on loopback, with a token
that is useless on any other machine and after the process has ended. The relay adds the real login.
Scrapy's own HTTP/1.1 handler is known to be safe, so it skips the relay.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from scrapy import Request

from crawlplatform import scrapy_internals
from crawlplatform.proxies.local_proxy import USER, LocalProxy, Route, Streams, connect_upstream
from crawlplatform.rules.proxy import Proxy

LOGIN_HEADER = "Proxy-Authorization"


class Relay(LocalProxy):
    """It has a thread of its own, since a handler may block the reactor while it uses the relay."""

    def __init__(self) -> None:
        super().__init__()
        self._stand_ins: dict[str, Proxy] = {}  # by the id of the proxy that each stands for
        self._upstreams: dict[str, Proxy] = {}  # by the URL of their stand-in
        self._used: set[str] = set()
        threading.Thread(target=lambda: asyncio.run(self._run()), name="relay", daemon=True).start()
        scrapy_internals.hook_http11_requests(self._skip_relay)

    def stand_in_for(self, proxy: Proxy) -> Proxy:
        """Return a proxy on loopback that passes everything on to the given one."""
        if proxy.id not in self._stand_ins:
            route = self.open_route()
            route.set_upstream(proxy)
            stand_in = Proxy(host="127.0.0.1", port=self.port, login=f"{USER}:{route.token}")
            self._stand_ins[proxy.id], self._upstreams[url_of(stand_in)] = stand_in, proxy
        return self._stand_ins[proxy.id]

    def was_used(self, proxy: Proxy) -> bool:
        """Whether any request of this process has really gone to the proxy."""
        return proxy.id in self._used

    async def _run(self) -> None:
        await (await self._start_server()).serve_forever()

    async def _connect(self, route: Route, host: str, port: int) -> Streams:
        assert route.upstream is not None
        self._used.add(route.upstream.id)
        return await connect_upstream(route.upstream)

    def _skip_relay(self, original: Callable[[Request], Any], request: Request) -> Any:
        """Set the real proxy for this one call, during which none of the project's code runs."""
        url = request.meta.get("proxy") or ""
        if (proxy := self._upstreams.get(url)) is None:
            return original(request)
        self._used.add(proxy.id)
        request.meta["proxy"] = f"http://{proxy.address}"
        request.headers[LOGIN_HEADER] = proxy.authorization
        try:
            return original(request)
        finally:
            request.meta["proxy"] = url
            del request.headers[LOGIN_HEADER]


@cache
def relay() -> Relay:
    """Return the process's relay, which starts on first use."""
    return Relay()


def url_of(stand_in: Proxy) -> str:
    return f"http://{stand_in.login}@{stand_in.address}"
