"""Extracts a page's title, description and favicon, and the URLs of the resources that it loads."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from frostwork import navigation
from lxml import html

from crawlplatform.extract.content_type import decode, encoding_of, is_html_body, media_type
from crawlplatform.extract.document import parse_text
from crawlplatform.extract.title import title_of
from crawlplatform.extract.urls import resolve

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
    body = body if is_html else b""
    encoding = encoding_of(content_type, body)
    page = parse_text(text := decode(body, encoding))
    base = navigation(body, url, encoding, meta_refresh=False).base_url or url
    absolute = partial(_absolute, base, encoding)
    icons = absolute(_linked(page, "icon")) or [resolve("/favicon.ico", url)]
    return {
        "content_type": media_type(content_type) or None,
        "is_html": is_html,
        "title": title_of(text),
        "description": _meta(page, "description") or _meta(page, "og:description"),
        "favicon": icons[0] if is_html else None,
        "scripts": absolute(page.xpath("//script/@src")),
        "stylesheets": absolute(_linked(page, "stylesheet")),
        "images": absolute(_images(page)),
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


def _absolute(base: str, encoding: str, references: Iterable[str]) -> list[str]:
    urls = dict.fromkeys(resolve(each, base, encoding) for each in references if each.strip())
    return [url for url in urls if 0 < len(url) <= MAX_URL_LENGTH][:MAX_URLS]
