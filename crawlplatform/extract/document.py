"""Parses HTML with libxml2, and avoids the inputs on which building a tree takes quadratic time."""

from collections.abc import Sized
from contextlib import suppress
from typing import NamedTuple

from lxml import etree, html

from crawlplatform.extract.content_type import decode, encoding_of

MAX_ATTRIBUTES = 15_000
MAX_DEPTH = 2048  # the parser ends the tree at this depth
MAX_QUICK_BYTES = 60_000  # too few for that many attributes
MAX_QUICK_ELEMENTS = 15_000


class Document(NamedTuple):
    root: html.HtmlElement
    limit: str = ""
    """The limit that has cut the tree short, if one has."""


class StopScanError(Exception):
    """A target raises this once it has seen enough."""


def scan(markup: bytes, target: object) -> None:
    """Call the target's ``start``, ``end``, ``data`` and ``close`` for UTF-8, and build no tree."""
    with suppress(StopScanError, etree.LxmlError):  # the latter for an empty page
        etree.fromstring(markup, _parser(target))


def as_markup(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace")


def parse_html(content_type: str, body: bytes) -> Document:
    markup = as_markup(decode(body, encoding_of(content_type, body)))
    scan(markup, shape := _Shape())
    if shape.has_too_many_attributes:
        return Document(html.Element("html"), f"attributes in a tag = {MAX_ATTRIBUTES}")
    limit = f"nested elements = {MAX_DEPTH}" if shape.depth > MAX_DEPTH else ""
    try:
        return Document(html.document_fromstring(markup, _parser()), limit)
    except etree.LxmlError:  # the page is empty
        return Document(html.Element("html"))


def has_costly_tree(markup: bytes) -> bool:
    """Whether building and searching the page's tree could take more than a moment."""
    if len(markup) <= MAX_QUICK_BYTES:
        return False
    scan(markup, shape := _Shape())
    return shape.has_too_many_attributes or shape.elements > MAX_QUICK_ELEMENTS


def _parser(target: object = None) -> html.HTMLParser:
    return html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True, target=target
    )


class _Shape:
    """A parser target for a dry run. libxml2 takes quadratic time in an element's attributes."""

    def __init__(self) -> None:
        self.depth = self.elements = 0
        self._budget = MAX_ATTRIBUTES**2

    @property
    def has_too_many_attributes(self) -> bool:
        return self._budget < 0

    def start(self, tag: str, attributes: Sized) -> None:
        self._budget -= len(attributes) ** 2
        self.depth += 1
        self.elements += 1
        if self._budget < 0 or self.depth > MAX_DEPTH:
            raise StopScanError

    def end(self, tag: str) -> None:
        self.depth -= 1

    def close(self) -> None:
        pass
