"""Lets Scrapy's HTTP/1.1 client pause a body that is growing large, until there is room for it.

The change applies to the whole process, and so to handlers that extend or wrap Scrapy's.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from scrapy import Request
from scrapy.core.downloader.handlers import http11
from scrapy.crawler import Crawler
from twisted.internet.defer import Deferred

# A paused transfer keeps its domain's permit, which the request that it waits for may need.
MAX_PAUSE_SECONDS = 300

Reserve = Callable[[Crawler, Request, int | None], Deferred[None] | None]


@cache
def pause_bodies_over(threshold: int, reserve: Reserve) -> None:
    """Call ``reserve(crawler, request, size)`` once a body passes the threshold.

    If that returns a Deferred, the transfer and its timeout stand still until it fires. The size is
    None if the headers do not tell it, as for a compressed body.
    """
    start_body = http11._ScrapyAgent._cb_bodyready

    def start_watched_body(agent: Any, reply: Any, request: Request) -> Any:
        result = start_body(agent, reply, request)
        length = reply.length if isinstance(reply.length, int) else None
        if isinstance(result, Deferred) and (length is None or length > threshold):
            size = None if reply.headers.hasHeader(b"content-encoding") else length
            _watch(
                agent,
                reply._bodyProtocol,
                threshold,
                lambda: reserve(agent._crawler, request, size),
            )
        return result

    http11._ScrapyAgent._cb_bodyready = start_watched_body  # type: ignore[method-assign,assignment]


def _watch(
    agent: Any, reader: Any, threshold: int, reserve: Callable[[], Deferred[None] | None]
) -> None:
    def receive(data: bytes) -> None:
        type(reader).dataReceived(reader, data)
        if reader._bytes_received > threshold and not reader._finished.called:
            stop_watching()
            if (granted := reserve()) and not granted.called:
                _pause_until(granted, reader.transport, agent._timeout_cl)

    def stop_watching(result: object = None) -> object:
        vars(reader).pop("dataReceived", None)  # a reference cycle, which would keep the body
        return result

    reader.dataReceived = receive
    reader._finished.addBoth(stop_watching)


def _pause_until(granted: Deferred[None], transport: Any, timeout: Any) -> None:
    seconds_left = timeout.getTime() - timeout.seconds()

    def resume(_: None) -> None:
        if timeout.active():  # or else the transfer has ended
            timeout.reset(max(0, seconds_left))
            transport.resumeProducing()

    timeout.reset(MAX_PAUSE_SECONDS)
    transport.pauseProducing()
    granted.addCallback(resume)
