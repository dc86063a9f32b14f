"""Extracts a page's links, spending almost no CPU on those that the crawl has already seen.

Nearly all links have been seen, and Scrapy would build a Link, a Request and a fingerprint for
each. This module drops one by the raw text of its href, before even making it absolute.
"""

import re
import sys
from collections.abc import Hashable, Iterator
from typing import Any
from urllib.parse import urljoin, urlparse, urlsplit
from weakref import WeakKeyDictionary

from frostwork import Page
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import IGNORED_EXTENSIONS
from scrapy.utils.response import get_base_url
from w3lib.html import HTML5_WHITESPACE
from w3lib.url import safe_url_string

from crawlplatform.meta import TASK

GENERATION_SIZE = 100_000
ANCHORS = Page().field_all("links", "a::attr(href), area::attr(href)")
SCHEMES = ("http://", "https://", "file://", "ftp://")
NOT_PAGES = tuple(f".{extension}" for extension in IGNORED_EXTENSIONS)
# Links of these two forms depend only on the base URL's origin, or only on its folder.
NEEDS_ORIGIN = re.compile(r"(https?:/)?//?\w|/$", re.ASCII).match
NEEDS_FOLDER = re.compile(r"[\w.][^:]*$", re.ASCII).match

_digest: Any = hash if sys.hash_info.width >= 64 else tuple


class SeenLinks:
    """The most recently seen links. A forgotten link is just left to the duplicate filter."""

    def __init__(self) -> None:
        self._recent: set[Hashable] = set()
        self._older: set[Hashable] = set()

    def is_new(self, *parts: str) -> bool:
        if (key := _digest(parts)) in self._recent:
            return False
        if len(self._recent) >= GENERATION_SIZE:
            self._recent, self._older = set(), self._recent
        self._recent.add(key)
        return key not in self._older


_seen_links: WeakKeyDictionary[object, SeenLinks] = WeakKeyDictionary()


def new_links(spider: Spider, response: Response) -> Iterator[str]:
    """Yield the URLs that ``LinkExtractor()`` would find, without their fragments. Most of those
    that this crawl, or this task, already got from a page of the same site are left out.
    """
    if not isinstance(response, HtmlResponse):
        return
    seen, base = _seen_links_for(spider.crawler, response), get_base_url(response)
    origin, folder, whole = _cache_scopes(response, base)
    for href in dict.fromkeys(ANCHORS.extract(response.text).to_dict()["links"]):
        href = href.strip(HTML5_WHITESPACE)
        head = href[: href.find("#") + 1] or href
        scope = origin if NEEDS_ORIGIN(head) else folder if NEEDS_FOLDER(head) else whole
        url = seen.is_new(scope, head) and _resolve(href, base, response)
        if url and seen.is_new(origin, "", url):
            yield url


def forget_links(crawler: Crawler) -> None:
    """Call this when the requests that were made from the links may have been lost."""
    _seen_links.pop(crawler, None)


def _seen_links_for(crawler: Crawler, response: Response) -> SeenLinks:
    meta = response.request.meta if response.request else {}
    if 0 < crawler.settings.getint("DEPTH_LIMIT") <= meta.get("depth", 0):
        return SeenLinks()  # these links are too deep, but may be found at a lower depth later
    owner = meta.get(TASK) or crawler
    if owner not in _seen_links:
        _seen_links[owner] = SeenLinks()
    return _seen_links[owner]


def _cache_scopes(response: HtmlResponse, base: str) -> tuple[str, str, str]:
    """Each scope has the page's host: a spider may follow on one site what it skips on another."""
    host, parts = urlsplit(response.url).netloc, urlsplit(base)
    whole = f"{host} {response.encoding} {base} {response.url}"
    if not (parts.scheme in ("http", "https") and parts.netloc):
        return whole, whole, whole
    origin = f"{host} {response.encoding} {parts.scheme}://{parts.netloc}"
    return origin, f"{origin}{parts.path.rpartition('/')[0]}/", whole


def _resolve(href: str, base: str, response: HtmlResponse) -> str:
    try:
        url = safe_url_string(urljoin(base, href), encoding=response.encoding)
        url = urljoin(response.url, url).partition("#")[0]
        is_page = url.startswith(SCHEMES) and not urlparse(url).path.lower().endswith(NOT_PAGES)
    except ValueError:
        return ""
    return url if is_page else ""
