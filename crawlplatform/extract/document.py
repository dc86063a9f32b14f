"""Parses a response's bytes into an HTML tree, in the page's own encoding."""

import re
from collections.abc import Sized
from contextlib import suppress

from charset_normalizer import from_bytes
from lxml import etree, html
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

MAX_ATTRIBUTES = 15_000
MAX_DEPTH = 3000  # deeper than any tree that the parser builds
LOOKS_LIKE_HTML = re.compile(
    rb"\s*+(\xef\xbb\xbf)?\s*+<(!doctype html|html|head|body|title|!--)", re.I
)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_html_body(content_type: str, body: bytes) -> bool:
    kind = media_type(content_type)
    return "html" in kind if kind else bool(LOOKS_LIKE_HTML.match(body))


def parse_html(content_type: str, body: bytes) -> html.HtmlElement:
    declared = http_content_type_encoding(content_type) or html_body_declared_encoding(body)
    encoding = declared or _guess_encoding(body)
    _, text = html_to_unicode(f"text/html; charset={encoding}", body)  # a BOM overrides it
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


def _guess_encoding(body: bytes) -> str:
    try:
        body.decode()
    except UnicodeDecodeError:
        # Western text has single accented letters among ASCII ones. The detector misreads short
        # pages.
        if len(re.findall(rb"[\x80-\xff]{3}", body)) * 10 < len(re.findall(rb"[\x80-\xff]", body)):
            return "cp1252"
        return best.encoding if (best := from_bytes(body).best()) else "cp1252"
    return "utf-8"
