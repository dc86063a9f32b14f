"""Checks whether a proxy works. Each check blocks, and returns the fault or an empty string."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from crawlplatform.proxies import upstream
from crawlplatform.proxies.errors import ProxyDownError
from crawlplatform.proxies.heads import Streams, format_head, read_status
from crawlplatform.proxies.link import Link
from crawlplatform.rules.proxy import Proxy, Scheme
from crawlplatform.rules.proxy_faults import BAD_LOGIN, NO_ANSWER, TIMED_OUT

TIMEOUT_SECONDS = 5.0
NO_SUCH_HOST = "proxy-check.invalid"  # the top-level domain is reserved, and never resolves
LOGIN_ERRORS = (401, 407)  # tinyproxy answers a wrong password with 401


def check_response(proxy: Proxy) -> str:
    """Check that the proxy answers and accepts the login, in a way that no site sees."""
    return asyncio.run(_check_response(proxy))


def check_url(proxy: Proxy, url: str) -> str:
    """Fetch a URL through the proxy. If that fails, a fault of the proxy's own is named first."""
    try:
        status = asyncio.run(_fetch_status(proxy, url))
    # Before Python 3.11.8, a failed TLS handshake inside another TLS connection is a TypeError.
    except (OSError, EOFError, TypeError):
        return check_response(proxy) or "the check's URL cannot be fetched through it"
    if status < 400:
        return ""
    return check_response(proxy) or f"the check's URL gives HTTP {status} through it"


async def _check_response(proxy: Proxy) -> str:
    if proxy.scheme == Scheme.SOCKS5:
        return await _probe(proxy)
    # Many proxies look at the login only in a request that they are to forward. Some are slow to
    # find that its host does not exist, and those still pass if they answer a request of their own.
    alive = asyncio.ensure_future(_probe(proxy, "OPTIONS *"))
    fault = await _probe(proxy, f"HEAD http://{NO_SUCH_HOST}/")
    return fault if fault in ("", BAD_LOGIN) else await alive


async def _probe(proxy: Proxy, request: str = "") -> str:
    try:
        async with _connection(proxy) as (reader, writer):
            if request:
                headers = [f"Host: {NO_SUCH_HOST}", *upstream.login_headers(proxy)]
                writer.write(format_head(f"{request} HTTP/1.1", headers))
                return BAD_LOGIN if await read_status(reader) in LOGIN_ERRORS else ""
    except ProxyDownError as error:
        return str(error)
    return ""


async def _fetch_status(proxy: Proxy, url: str) -> int:
    parts = urlsplit(url)
    host, is_https = parts.hostname or "", parts.scheme == "https"
    headers = [f"Host: {parts.netloc.rpartition('@')[2]}", "Connection: close"]
    async with _connection(proxy) as (reader, writer):
        if is_https or proxy.scheme == Scheme.SOCKS5:
            port = parts.port or (443 if is_https else 80)
            await upstream.open_tunnel(proxy, (reader, writer), host, port)
            url = parts._replace(scheme="", netloc="", path=parts.path or "/").geturl()
        else:
            headers += upstream.login_headers(proxy)
        if is_https:
            await writer.start_tls(upstream.tls_context(), server_hostname=host)
        writer.write(format_head(f"GET {url} HTTP/1.1", headers))
        return await read_status(reader)


@asynccontextmanager
async def _connection(proxy: Proxy) -> AsyncIterator[Streams]:
    """The time limit also covers what the caller does with the connection."""
    streams = None
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            streams = await upstream.connect(Link(proxy))
            await upstream.handshake(proxy, streams)
            yield streams
    except TimeoutError:
        raise ProxyDownError(NO_ANSWER if streams else TIMED_OUT) from None
    finally:
        if streams:
            streams[1].transport.abort()
