"""From a response's bytes to a tree, in the encoding that the page has."""

import re
from collections.abc import Sized
from contextlib import suppress

from charset_normalizer import from_bytes
from lxml import etree, html
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

MOST_ATTRIBUTES = 15_000
DEEPEST = 3000  # beyond what the parser builds
LOOKS_LIKE_HTML = re.compile(
    rb"\s*+(\xef\xbb\xbf)?\s*+<(!doctype html|html|head|body|title|!--)", re.I
)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def holds_html(content_type: str, body: bytes) -> bool:
    kind = media_type(content_type)
    return "html" in kind if kind else bool(LOOKS_LIKE_HTML.match(body))


def parse_html(content_type: str, body: bytes) -> html.HtmlElement:
    declared = http_content_type_encoding(content_type) or html_body_declared_encoding(body)
    _, text = html_to_unicode(
        f"text/html; charset={declared or _guess_encoding(body)}", body
    )  # a BOM wins
    markup = text.replace("\0", "").encode(errors="replace")
    try:
        with suppress(RecursionError):  # the real run ends sooner, and keeps what came before
            etree.fromstring(markup, _parser(_AttributeLimit()))
        return html.document_fromstring(markup, _parser())
    except (etree.LxmlError, OverflowError):  # there is nothing in it, or far too much
        return html.Element("html")


def _parser(target: object = None) -> html.HTMLParser:
    return html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True, target=target
    )


class _AttributeLimit:
    """A dry run, because libxml2 builds an element in time that is quadratic in its attributes."""

    def __init__(self) -> None:
        self._left = MOST_ATTRIBUTES**2
        self._depth = 0

    def start(self, tag: str, attributes: Sized) -> None:
        self._left -= len(attributes) ** 2
        if self._left < 0:
            raise OverflowError
        self._depth += 1
        if self._depth > DEEPEST:  # each stray end tag would search all that is open
            raise RecursionError

    def end(self, tag: str) -> None:
        self._depth -= 1

    def close(self) -> None:
        pass


def _guess_encoding(body: bytes) -> str:
    try:
        body.decode()
    except UnicodeDecodeError:
        # Western text has its accents singly, among plain letters. A detector misreads short ones.
        if len(re.findall(rb"[\x80-\xff]{3}", body)) * 10 < len(re.findall(rb"[\x80-\xff]", body)):
            return "cp1252"
        return best.encoding if (best := from_bytes(body).best()) else "cp1252"
    return "utf-8"
