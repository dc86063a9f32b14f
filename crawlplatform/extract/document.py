"""Parses a response's bytes into an HTML tree, in the page's own encoding."""

from collections.abc import Sized
from contextlib import suppress

from lxml import etree, html

from crawlplatform.extract.content_type import decode, encoding_of

MAX_ATTRIBUTES = 15_000
MAX_DEPTH = 3000  # deeper than any tree that the parser builds


def parse_html(content_type: str, body: bytes) -> html.HtmlElement:
    return parse_text(decode(body, encoding_of(content_type, body)))


def parse_text(text: str) -> html.HtmlElement:
    markup = text.replace("\0", "").encode(errors="replace")
    try:
        with suppress(RecursionError):  # the real parse stops sooner, and keeps what it has
            etree.fromstring(markup, _parser(_AttributeLimit()))
        return html.document_fromstring(markup, _parser())
    except (etree.LxmlError, OverflowError):  # the page is empty, or has too many attributes
        return html.Element("html")


def _parser(target: object = None) -> html.HTMLParser:
    return html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True, target=target
    )


class _AttributeLimit:
    """A parser target for a dry run. libxml2 takes quadratic time in an element's attributes."""

    def __init__(self) -> None:
        self._budget = MAX_ATTRIBUTES**2
        self._depth = 0

    def start(self, tag: str, attributes: Sized) -> None:
        self._budget -= len(attributes) ** 2
        if self._budget < 0:
            raise OverflowError
        self._depth += 1
        if self._depth > MAX_DEPTH:  # each stray end tag would search all open elements
            raise RecursionError

    def end(self, tag: str) -> None:
        self._depth -= 1

    def close(self) -> None:
        pass
