"""What a page says of itself, and what it loads."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urljoin

from lxml import html

from crawlplatform.extract.document import holds_html, media_type, parse_html

MOST_URLS = 1000  # of each kind
LONGEST_URL = 2048
LONGEST_TEXT = 2000
LAZY = ("data-src", "data-lazy-src", "data-original", "data-lazy")
SETS = ("srcset", "data-srcset", "data-lazy-srcset")
# A URL may hold commas, so only one at its end, or after its size, ends a candidate.
CANDIDATE = re.compile(r"[\s,]*(\S*[^\s,])(?:,+(?:\s|$)|\s[^,]*|$)")


def describe_page(url: str, content_type: str, body: bytes) -> dict[str, Any]:
    """``url`` is the one after redirects."""
    is_html = holds_html(content_type, body)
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
