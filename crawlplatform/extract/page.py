"""Extracts a page's title, description and favicon, and the URLs of the resources that it loads."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

from lxml import html

from crawlplatform.extract.document import is_html_body, media_type, parse_html

MAX_URLS = 1000  # of each kind
MAX_URL_LENGTH = 2048
MAX_TEXT_LENGTH = 2000
LAZY_ATTRIBUTES = ("data-src", "data-lazy-src", "data-original", "data-lazy")
SRCSET_ATTRIBUTES = ("srcset", "data-srcset", "data-lazy-srcset")
# A URL in a srcset may contain commas, so only a comma at its end or after its size ends it.
CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?:\s|$)|\s[^,]*|$)")


def describe_page(url: str, content_type: str, body: bytes) -> dict[str, Any]:
    """``url`` is the final URL, after any redirects."""
    is_html = is_html_body(content_type, body)
    page = parse_html(content_type, body if is_html else b"")
    bases = _absolute(url, page.xpath("//base/@href")[:1])
    base = bases[0] if bases else url
    icons = _absolute(base, _linked(page, "icon")) or [urljoin(url, "/favicon.ico")]
    return {
        "content_type": media_type(content_type) or None,
        "is_html": is_html,
        "title": _text(page.xpath("string((//title[not(ancestor::svg)])[1])")),
        "description": _meta(page, "description") or _meta(page, "og:description"),
        "favicon": icons[0] if is_html else None,
        "scripts": _absolute(base, page.xpath("//script/@src")),
        "stylesheets": _absolute(base, _linked(page, "stylesheet")),
        "images": _absolute(base, _images(page)),
    }


def _text(text: str) -> str | None:
    return " ".join(text.split())[:MAX_TEXT_LENGTH] or None


def _meta(page: html.HtmlElement, name: str) -> str | None:
    tags = page.iter("meta")
    named = (tag for tag in tags if (tag.get("name") or tag.get("property", "")).lower() == name)
    return next(filter(None, (_text(tag.get("content", "")) for tag in named)), None)


def _linked(page: html.HtmlElement, relation: str) -> Iterator[str]:
    for link in page.iter("link"):
        if relation in link.get("rel", "").lower().split():
            yield link.get("href", "")


def _images(page: html.HtmlElement) -> Iterator[str]:
    for tag in page.xpath("//img | //picture//source"):
        yield from (tag.get(name, "") for name in ("src", *LAZY_ATTRIBUTES))
        for name in SRCSET_ATTRIBUTES:
            yield from CANDIDATE.findall(tag.get(name, "")[: 50 * MAX_URL_LENGTH])


def _absolute(base: str, references: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for reference in filter(None, (each.strip() for each in references)):
        try:
            url = urljoin(base, reference)
        except ValueError:
            continue
        if url.lower().startswith(("http://", "https://")) and len(url) <= MAX_URL_LENGTH:
            found[url] = None
    return list(found)[:MAX_URLS]
