"""Extends Scrapy's HTTP/1.1 client through its private parts and Twisted's.

The changes apply to the whole process, and so to handlers that extend or wrap Scrapy's.
"""

# ruff: noqa: N802

from collections.abc import Callable
from functools import cache
from typing import Any

from scrapy.core.downloader.contextfactory import _ScrapyClientContextFactory
from scrapy.core.downloader.handlers import http11
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.internet.error import ConnectionLost
from twisted.internet.interfaces import ISSLTransport
from twisted.python.failure import Failure
from twisted.web import _newclient, http

from crawlplatform.http1 import TRUNCATED
from crawlplatform.http1.chunks import ChunkReader
from crawlplatform.http1.head import Head, HeadReader

FRAMING_HEADERS = (b"content-length", b"transfer-encoding")

# Twisted's parser has few annotations, and sets most of its attributes outside __init__.
TwistedParser: Any = _newclient.HTTPClientParser


class ChunkedDecoder:
    """Gives ChunkReader the interface of Twisted's transfer decoders."""

    def __init__(self, on_data: Callable[[bytes], None], on_end: Callable[[bytes], None]) -> None:
        self._reader, self._on_data, self._on_end = ChunkReader(), on_data, on_end

    def dataReceived(self, data: bytes) -> None:
        for part in self._reader.feed(data):
            self._on_data(part)
        if self._reader.is_finished:
            self._on_end(b"")

    def noMoreData(self) -> None:
        if not self._reader.has_last_chunk:
            raise http._DataLoss


class TolerantParser(TwistedParser):  # type: ignore[misc]
    """Reads the head itself, and hands Twisted only what is well-formed.

    Scrapy sets the class of an existing parser to this one, so it cannot have an ``__init__``.
    """

    _transferDecoders = {b"chunked": ChunkedDecoder}  # noqa: N815
    _reader: HeadReader | None = None
    _head: Head | None = None
    _ends_at_close = _is_encrypted = False

    def dataReceived(self, data: bytes) -> None:
        self._everReceivedData = True
        if self._head is None:
            self._reader = self._reader or HeadReader()
            if (head := self._reader.feed(data)) is None:
                return
            self._start_response(head)
            data = bytes(self._reader.unread)
        if data and self.state == _newclient.BODY:
            self.bodyDecoder.dataReceived(data)

    def connectionLost(self, reason: Failure) -> None:
        if self._reader and not self._head and (redirect := self._reader.finish()):
            self._start_response(redirect, has_body=False)
        if self._ends_at_close:
            # Over TLS, Twisted reports a reset in the same way as a close without a TLS alert.
            self.response.was_reset = reason.type is ConnectionLost and not self._is_encrypted
        elif self.state == _newclient.BODY and self._head and self._head.is_redirect:
            self.response._bodyDataFinished()  # a redirect is followed even if its body is cut
            return
        super().connectionLost(reason)

    def _start_response(self, head: Head, *, has_body: bool = True) -> None:
        self._head = head
        self.response = _newclient.Response._construct(  # type: ignore[no-untyped-call]
            (b"HTTP", *head.version),
            head.status,
            head.reason,
            self.headers,
            self.transport,
            self.request,
        )
        is_bodiless = self.request.method == b"HEAD" or head.status in self.NO_BODY_CODES
        for name, value in head.headers:
            if is_bodiless or name not in FRAMING_HEADERS:
                self.headerReceived(name, value)
        if not is_bodiless:
            self._set_framing(head, has_body=has_body)
        self.allHeadersReceived()

    def _set_framing(self, head: Head, *, has_body: bool) -> None:
        if has_body and head.is_chunked:
            self.headerReceived(b"transfer-encoding", b"chunked")
        elif (length := head.content_length() if has_body else 0) is not None:
            self.headerReceived(b"content-length", b"%d" % length)
        else:
            self._ends_at_close = True
            self._is_encrypted = ISSLTransport.providedBy(self.transport._producer)


@cache
def read_replies_tolerantly() -> None:
    """Use TolerantParser. A body that a connection reset has ended gets the flag TRUNCATED."""
    make_response = http11._ScrapyAgent._cb_bodydone

    def flag_reset(agent: Any, result: Any, url: str) -> Response:
        response = make_response(agent, result, url)
        if getattr(result["txresponse"], "was_reset", False):
            response.flags.append(TRUNCATED)
        return response

    http11._LenientHTTPClientParser = TolerantParser  # type: ignore[misc]
    http11._ScrapyAgent._cb_bodydone = flag_reset  # type: ignore[method-assign,assignment]


@cache
def wrap_tls_policy(wrap: Callable[[Any, Crawler], Any]) -> None:
    """Replace the policy of each handler that verifies certificates by ``wrap(policy, crawler)``.

    A project's own policy is left alone. Each connection creator of Scrapy's has an OpenSSL
    context of its own, so a change to one's trusted certificates affects no other.
    """
    load = http11._load_context_factory_from_settings  # type: ignore[attr-defined]

    def load_wrapped(crawler: Crawler) -> Any:
        policy: Any = load(crawler)
        verifies = type(policy) is _ScrapyClientContextFactory and policy._verify_certificates
        return wrap(policy, crawler) if verifies else policy

    http11._load_context_factory_from_settings = load_wrapped  # type: ignore[attr-defined]
