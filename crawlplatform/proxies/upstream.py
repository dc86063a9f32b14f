"""Opens connections to an HTTP, HTTPS or SOCKS5 proxy, and tunnels through them."""

import asyncio
import errno
import os
import re
import socket
import ssl
from functools import cache
from typing import Any

from crawlplatform.proxies.errors import ProxyDownError, TunnelRefusedError
from crawlplatform.proxies.heads import Streams, format_head, read_status
from crawlplatform.proxies.link import Link
from crawlplatform.rules import proxy_faults
from crawlplatform.rules.proxy import Proxy, Scheme


class _CountingProtocol(asyncio.StreamReaderProtocol):
    def __init__(self, reader: asyncio.StreamReader, link: Link) -> None:
        super().__init__(reader)
        self._link = link

    def data_received(self, data: bytes) -> None:
        self._link.on_received(len(data))
        super().data_received(data)


class _CountingWriter(asyncio.StreamWriter):
    def __init__(self, *arguments: Any, link: Link) -> None:
        super().__init__(*arguments)
        self._link = link

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._link.on_sent(len(data))
        super().write(data)


async def connect(link: Link) -> Streams:
    """Open a TCP connection to the link's proxy. Call ``handshake`` next."""
    if link.fault:
        raise ProxyDownError(link.fault)
    link.was_used = True
    loop, reader, proxy = asyncio.get_running_loop(), asyncio.StreamReader(), link.proxy
    protocol = _CountingProtocol(reader, link)
    try:
        transport, _ = await loop.create_connection(lambda: protocol, proxy.host, proxy.port)
    except OSError as error:
        raise ProxyDownError(_describe_connect_error(error)) from None
    return reader, _CountingWriter(transport, protocol, reader, loop, link=link)


async def handshake(proxy: Proxy, streams: Streams) -> None:
    """Start TLS with an HTTPS proxy, or log in to a SOCKS5 proxy."""
    try:
        if proxy.scheme == Scheme.HTTPS:
            await streams[1].start_tls(tls_context(), server_hostname=proxy.host)
        elif proxy.scheme == Scheme.SOCKS5:
            from crawlplatform.proxies import socks  # few jobs need its library

            await socks.log_in(streams, proxy.login)
    except ssl.SSLCertVerificationError as error:
        cause = f"its certificate is not trusted: {error.verify_message.rstrip('.')}"
        raise ProxyDownError(f"{proxy_faults.NO_CONNECTION} ({cause})") from None
    except ssl.SSLError:
        raise ProxyDownError(proxy_faults.WRONG_PROTOCOL) from None
    except (ConnectionError, EOFError):
        raise ProxyDownError(proxy_faults.HANGS_UP) from None


async def open_tunnel(proxy: Proxy, streams: Streams, host: str, port: int) -> None:
    """Have the proxy connect to a site, whose name it resolves itself."""
    if proxy.scheme == Scheme.SOCKS5:
        from crawlplatform.proxies import socks

        await socks.open_tunnel(streams, host, port)
        return
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = [f"Host: {target}", *login_headers(proxy)]
    streams[1].write(format_head(f"CONNECT {target} HTTP/1.1", headers))
    if (status := await read_status(streams[0])) != 200:
        raise TunnelRefusedError(f"HTTP {status}")


def login_headers(proxy: Proxy) -> list[str]:
    return [f"Proxy-Authorization: {proxy.authorization}"] if proxy.login else []


@cache  # loading the system's authorities is slow
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def _describe_connect_error(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return proxy_faults.UNKNOWN_HOST
    # For a host with several addresses, asyncio gives the numbers only in its message.
    stated = re.search(r"\[Errno (\d+)\]", str(error))
    number = error.errno or (int(stated[1]) if stated else errno.EHOSTUNREACH)
    if number == errno.ETIMEDOUT:
        return proxy_faults.TIMED_OUT
    return f"{proxy_faults.NO_CONNECTION} ({os.strerror(number).lower()})"
