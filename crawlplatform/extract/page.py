"""What a page says of itself, and what it loads."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

from charset_normalizer import from_bytes
from lxml import etree, html
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

MOST_URLS = 1000  # of each kind
LONGEST_URL = 2048
LONGEST_TEXT = 2000
LAZY = ("data-src", "data-lazy-src", "data-original", "data-lazy")
SETS = ("srcset", "data-srcset", "data-lazy-srcset")
# A URL may hold commas, so only one at its end, or after its size, ends a candidate.
CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?:\s|$)|\s[^,]*|$)")
LOOKS_LIKE_HTML = re.compile(
    rb"\s*(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|title|!--)", re.I
)


def describe_page(url: str, content_type: str, body: bytes) -> dict[str, Any]:
    """``url`` is the one after redirects."""
    kind = content_type.partition(";")[0].strip().lower()
    is_html = "html" in kind if kind else bool(LOOKS_LIKE_HTML.match(body))
    page = _parse(content_type, body if is_html else b"")
    bases = _absolute(url, page.xpath("//base/@href")[:1])
    base = bases[0] if bases else url
    icons = _absolute(base, _linked(page, "icon")) or [urljoin(url, "/favicon.ico")]
    return {
        "content_type": kind or None,
        "is_html": is_html,
        "title": _text(page.xpath("string((//title[not(ancestor::svg)])[1])")),
        "description": _meta(page, "description") or _meta(page, "og:description"),
        "favicon": icons[0] if is_html else None,
        "scripts": _absolute(base, page.xpath("//script/@src")),
        "stylesheets": _absolute(base, _linked(page, "stylesheet")),
        "images": _absolute(base, _images(page)),
    }


def _parse(content_type: str, body: bytes) -> html.HtmlElement:
    declared = http_content_type_encoding(content_type) or html_body_declared_encoding(body)
    _, text = html_to_unicode(
        f"text/html; charset={declared or _guess_encoding(body)}", body
    )  # a BOM wins
    parser = html.HTMLParser(encoding="utf-8", huge_tree=True)
    try:
        return html.document_fromstring(text.replace("\0", "").encode(errors="replace"), parser)
    except etree.ParserError:  # there is nothing in it
        return html.Element("html")


def _guess_encoding(body: bytes) -> str:
    try:
        body.decode()
    except UnicodeDecodeError:
        # Western text has its accents singly, among plain letters. A detector misreads short ones.
        if len(re.findall(rb"[\x80-\xff]{3}", body)) * 10 < len(re.findall(rb"[\x80-\xff]", body)):
            return "cp1252"
        return best.encoding if (best := from_bytes(body).best()) else "cp1252"
    return "utf-8"


def _text(text: str) -> str | None:
    return " ".join(text.split())[:LONGEST_TEXT] or None


def _meta(page: html.HtmlElement, name: str) -> str | None:
    tags = page.iter("meta")
    named = (tag for tag in tags if (tag.get("name") or tag.get("property", "")).lower() == name)
    return next(filter(None, (_text(tag.get("content", "")) for tag in named)), None)


def _linked(page: html.HtmlElement, relation: str) -> Iterator[str]:
    links = page.iter("link")
    return (
        each.get("href", "") for each in links if relation in each.get("rel", "").lower().split()
    )


def _images(page: html.HtmlElement) -> Iterator[str]:
    for tag in page.xpath("//img | //picture//source"):
        yield from (tag.get(name, "") for name in ("src", *LAZY))
        for name in SETS:
            yield from CANDIDATE.findall(tag.get(name, "")[: 50 * LONGEST_URL])


def _absolute(base: str, references: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for reference in filter(None, (each.strip() for each in references)):
        try:
            url = urljoin(base, reference)
        except ValueError:
            continue
        if url.lower().startswith(("http://", "https://")) and len(url) <= LONGEST_URL:
            found[url] = None
    return list(found)[:MOST_URLS]
