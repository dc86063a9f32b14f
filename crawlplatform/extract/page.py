"""Extracts a page's title, description and favicon, and the URLs of the resources that it loads."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from frostwork import navigation

from crawlplatform.extract.content_type import decode, encoding_of, is_html_body, media_type
from crawlplatform.extract.document import as_markup, scan
from crawlplatform.extract.title import title_of
from crawlplatform.extract.urls import MAX_BASE_LENGTH, resolve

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
    scan(as_markup(text := decode(body, encoding)), page := _References())
    base = navigation(body, url, encoding, meta_refresh=False).base_url or url
    absolute = partial(_absolute, base[:MAX_BASE_LENGTH], encoding)
    icons = absolute(page.icons) or [resolve("/favicon.ico", url)]
    return {
        "content_type": media_type(content_type) or None,
        "is_html": is_html,
        "title": title_of(text),
        "description": next(filter(None, page.descriptions.values()), None),
        "favicon": icons[0] if is_html else None,
        "scripts": absolute(page.scripts),
        "stylesheets": absolute(page.stylesheets),
        "images": absolute(page.images),
    }


class _References:
    """A parser target. A tree of the page would take many times the memory."""

    def __init__(self) -> None:
        self.descriptions = {"description": "", "og:description": ""}
        self.icons: list[str] = []
        self.scripts: list[str] = []
        self.stylesheets: list[str] = []
        self.images: list[str] = []
        self._open_pictures = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "img" or (tag == "source" and self._open_pictures):
            self.images += _images(attributes)
        elif tag == "script":
            self.scripts.append(attributes.get("src", ""))
        elif tag == "picture":
            self._open_pictures += 1
        elif tag == "link":
            relations = attributes.get("rel", "").lower().split()
            if "icon" in relations:
                self.icons.append(attributes.get("href", ""))
            if "stylesheet" in relations:
                self.stylesheets.append(attributes.get("href", ""))
        elif tag == "meta":
            name = (attributes.get("name") or attributes.get("property", "")).lower()
            if self.descriptions.get(name) == "":
                words = attributes.get("content", "").split(maxsplit=MAX_TEXT_LENGTH)
                self.descriptions[name] = " ".join(words)[:MAX_TEXT_LENGTH]

    def end(self, tag: str) -> None:
        if tag == "picture":
            self._open_pictures -= 1

    def close(self) -> None:
        pass


def _images(attributes: Mapping[str, str]) -> Iterator[str]:
    yield from (attributes[name] for name in ("src", *LAZY_ATTRIBUTES) if name in attributes)
    for name in SRCSET_ATTRIBUTES:
        if name in attributes:
            yield from CANDIDATE.findall(attributes[name][: 50 * MAX_URL_LENGTH])


def _absolute(base: str, encoding: str, references: Iterable[str]) -> list[str]:
    urls: dict[str, None] = {}
    for reference in filter(str.strip, dict.fromkeys(references)):
        if 0 < len(url := resolve(reference, base, encoding)) <= MAX_URL_LENGTH:
            urls[url] = None
        if len(urls) == MAX_URLS:
            break
    return list(urls)
