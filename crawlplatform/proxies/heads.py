"""Reads and writes the heads of the HTTP messages that clients exchange with proxies."""

import asyncio
import re

from crawlplatform.proxies.errors import ProxyDownError
from crawlplatform.rules.proxy_faults import HANGS_UP, WRONG_PROTOCOL

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

END_OF_HEAD = b"\r\n\r\n"
STATUS_LINE = re.compile(rb"HTTP/\d\.\d +(\d{3})")


def format_head(start_line: str, headers: list[str]) -> bytes:
    return "\r\n".join([start_line, *headers]).encode("latin-1") + END_OF_HEAD


async def read_head(reader: asyncio.StreamReader) -> list[str]:
    return (await reader.readuntil(END_OF_HEAD)).decode("latin-1").strip().split("\r\n")


async def read_status(reader: asyncio.StreamReader) -> int:
    """Read the head of a proxy's reply, and return its status."""
    try:
        if not (first := await reader.readline()):
            raise ProxyDownError(HANGS_UP)
        if not (found := STATUS_LINE.match(first)):
            raise ProxyDownError(WRONG_PROTOCOL)
        while (await reader.readline()).strip():
            pass
    except ConnectionError:
        raise ProxyDownError(HANGS_UP) from None
    except ValueError:  # a line is too long
        raise ProxyDownError(WRONG_PROTOCOL) from None
    return int(found[1])
