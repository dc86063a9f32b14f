"""Keeps the logins of the pool's proxies off the requests that use them.

A project's download handlers and extensions see each request, and may log it, archive it or send
its headers to a service. So a request only gets the address of a relay on loopback, with a token
that is useless on any other machine and after the process has ended. The relay adds the real login,
speaks the proxy's protocol and counts the bytes. Scrapy's own HTTP/1.1 handler is known to be safe,
so it skips the relay on the way to an HTTP proxy.
"""

import asyncio
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from scrapy import Request
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from crawlplatform import scrapy_internals
from crawlplatform.proxies import upstream
from crawlplatform.proxies.errors import ProxyDownError, TunnelRefusedError
from crawlplatform.proxies.heads import Streams, format_head
from crawlplatform.proxies.link import Link
from crawlplatform.proxies.local_proxy import USER, LocalProxy, Route
from crawlplatform.rules.proxy import Proxy, Scheme

LOGIN_HEADER = "Proxy-Authorization"


class Relay(LocalProxy):
    """It has a thread of its own, since a handler may block the reactor while it uses the relay."""

    def __init__(self) -> None:
        super().__init__()
        self._stand_ins: dict[Link, Proxy] = {}
        self._links: dict[str, Link] = {}  # by the URL of their stand-in
        threading.Thread(target=lambda: asyncio.run(self._run()), name="relay", daemon=True).start()
        scrapy_internals.hook_http11_requests(self._skip_relay)

    def stand_in_for(self, link: Link) -> Proxy:
        """Return a proxy on loopback that passes everything on through the link."""
        if link not in self._stand_ins:
            route = self.open_route()
            route.set_upstream(link)
            stand_in = Proxy(host="127.0.0.1", port=self.port, login=f"{USER}:{route.token}")
            self._stand_ins[link], self._links[url_of(stand_in)] = stand_in, link
        return self._stand_ins[link]

    async def _run(self) -> None:
        await (await self._start_server()).serve_forever()

    async def _connect(self, route: Route, host: str, port: int) -> Streams:
        assert route.upstream is not None
        return await upstream.connect(route.upstream)

    def _reply_to(self, error: Exception, *, is_tunnel: bool) -> bytes:
        """Answer as an HTTP proxy that cannot reach a site does. A tunnel must get an answer."""
        is_refusal = isinstance(error, TunnelRefusedError)
        if not (is_refusal or is_tunnel):
            return b""
        reason = str(error) if is_refusal else "Bad Gateway"
        return format_head(f"HTTP/1.1 502 {reason}", ["Content-Length: 0", "Connection: close"])

    def _skip_relay(self, original: Callable[..., Any], request: Request) -> Any:
        """Set the real proxy for this one call, during which none of the project's code runs."""
        url = request.meta.get("proxy") or ""
        if (link := self._links.get(url)) is None:
            return original(request)
        is_direct = link.proxy.scheme == Scheme.HTTP
        proxy = link.proxy if is_direct else self._stand_ins[link]
        link.was_used = True
        request.meta["proxy"] = f"http://{proxy.address}"
        if proxy.login:
            request.headers[LOGIN_HEADER] = proxy.authorization
        try:
            return _abortable(original(request, link), link) if is_direct else original(request)
        finally:
            request.meta["proxy"] = url
            request.headers.pop(LOGIN_HEADER, None)


def _abortable(download: Deferred[Any], link: Link) -> Deferred[Any]:
    def finish(result: object) -> object:
        link.abort_callbacks.discard(download.cancel)
        if link.fault and isinstance(result, Failure):
            raise ProxyDownError(link.fault)
        return result

    link.abort_callbacks.add(download.cancel)
    return download.addBoth(finish)


@cache
def relay() -> Relay:
    """Return the process's relay, which starts on first use."""
    return Relay()


def url_of(stand_in: Proxy) -> str:
    return f"http://{stand_in.login}@{stand_in.address}"
