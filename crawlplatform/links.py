"""Extracts a page's links, spending almost no CPU on those that the crawl has already seen.

Nearly all links have been seen, and Scrapy would build a Link, a Request and a fingerprint for
each. This module drops one by the raw text of its href, before even making it absolute.
"""

import re
import sys
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import urljoin, urlparse, urlsplit
from weakref import WeakKeyDictionary

from frostwork import Page
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import IGNORED_EXTENSIONS
from scrapy.utils.response import get_base_url
from w3lib.html import HTML5_WHITESPACE
from w3lib.url import safe_url_string

from crawlplatform.meta import TASK

T = TypeVar("T")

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

    def __contains__(self, parts: tuple[str, ...]) -> bool:
        key = _digest(parts)
        return key in self._recent or (key in self._older and not self.is_new(*parts))

    def without_known(self, origin: str, hrefs: Iterable[str]) -> list[str]:
        """Quickly drop most of the links that are known by their exact text on this origin."""
        recent = self._recent
        return [href for href in hrefs if _digest((origin, href)) not in recent]

    def is_new(self, *parts: str) -> bool:
        """Remember a link, and return whether it was unknown."""
        if (key := _digest(parts)) in self._recent:
            return False
        is_new = key not in self._older
        if len(self._recent) >= GENERATION_SIZE:
            self._recent, self._older = set(), self._recent
        self._recent.add(key)
        return is_new


class LinkScopes:
    """Gives links the same key if they are sure to resolve to the same URL."""

    def __init__(self, page_url: str, base: str, encoding: str) -> None:
        # Each scope has the page's host: a spider may follow on one site what it skips on another.
        host, parts = urlsplit(page_url).netloc, urlsplit(base)
        self.origin = self._folder = self._whole = f"{host} {encoding} {base} {page_url}"
        if parts.scheme in ("http", "https") and parts.netloc:
            self.origin = f"{host} {encoding} {parts.scheme}://{parts.netloc}"
            self._folder = f"{self.origin}{parts.path.rpartition('/')[0]}/"

    def keyed(self, hrefs: Iterable[str]) -> Iterator[tuple[tuple[str, str], str]]:
        origin, folder, whole = self.origin, self._folder, self._whole
        for href in dict.fromkeys(hrefs):
            href = href.strip(HTML5_WHITESPACE)
            head = href[: href.find("#") + 1] or href
            scope = origin if NEEDS_ORIGIN(head) else folder if NEEDS_FOLDER(head) else whole
            yield (scope, head), href


_memories: WeakKeyDictionary[object, dict[type, Any]] = WeakKeyDictionary()


def new_links(spider: Spider, response: Response) -> Iterator[str]:
    """Yield the URLs that ``LinkExtractor()`` would find, without their fragments. Most of those
    that this crawl, or this task, already got from a page of the same site are left out.
    """
    if not isinstance(response, HtmlResponse):
        return
    crawler, base = spider.crawler, get_base_url(response)
    request = response.request or Request(response.url)
    seen = memory(SeenLinks, crawler, request.meta.get(TASK))
    if is_at_depth_limit(crawler, request):
        seen = SeenLinks()
    scopes = LinkScopes(response.url, base, response.encoding)
    hrefs = ANCHORS.extract(response.text).to_dict()["links"]
    for key, href in scopes.keyed(seen.without_known(scopes.origin, hrefs)):
        url = seen.is_new(*key) and _resolve(href, base, response)
        if url and seen.is_new(scopes.origin, "", url):
            yield url


def memory(kind: type[T], crawler: Crawler, task: object | None) -> T:
    """Return the one object of this kind that the task, or else the crawl, has."""
    owned = _memories.setdefault(task or crawler, {})
    found: T = owned[kind] if kind in owned else owned.setdefault(kind, kind())
    return found


def forget_links(crawler: Crawler) -> None:
    """Call this when the requests that were made from the links may have been lost."""
    _memories.pop(crawler, None)


def is_at_depth_limit(crawler: Crawler, request: Request) -> bool:
    """If so, Scrapy drops the page's links. They may still be found at a lower depth later."""
    return bool(0 < crawler.settings.getint("DEPTH_LIMIT") <= request.meta.get("depth", 0))


def _resolve(href: str, base: str, response: HtmlResponse) -> str:
    try:
        url = safe_url_string(urljoin(base, href), encoding=response.encoding)
        url = urljoin(response.url, url).partition("#")[0]
        is_page = url.startswith(SCHEMES) and not urlparse(url).path.lower().endswith(NOT_PAGES)
    except ValueError:
        return ""
    return url if is_page else ""
