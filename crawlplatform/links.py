"""Link-following that spends next to nothing on the links that a crawl has already seen.

Those are nearly all of them, and Scrapy would build a Link, a Request and a fingerprint for each.
Here one is dropped as the bare text of its attribute, before it is even made absolute.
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

GENERATION = 100_000
ANCHORS = Page().field_all("links", "a::attr(href), area::attr(href)")
SCHEMES = ("http://", "https://", "file://", "ftp://")
NOT_PAGES = tuple(f".{extension}" for extension in IGNORED_EXTENSIONS)
# What a link of each form leads to depends on only so much of the base URL.
NEEDS_ORIGIN = re.compile(r"(https?:/)?//?\w|/$", re.ASCII).match
NEEDS_FOLDER = re.compile(r"[\w.][^:]*$", re.ASCII).match

_digest: Any = hash if sys.hash_info.width >= 64 else tuple


class Memory:
    """The latest of what it has been shown. A link that it forgets is merely filtered later."""

    def __init__(self) -> None:
        self._young: set[Hashable] = set()
        self._old: set[Hashable] = set()

    def is_new(self, *parts: str) -> bool:
        if (key := _digest(parts)) in self._young:
            return False
        if len(self._young) >= GENERATION:
            self._young, self._old = set(), self._young
        self._young.add(key)
        return key not in self._old


_memories: WeakKeyDictionary[object, Memory] = WeakKeyDictionary()


def new_links(spider: Spider, response: Response) -> Iterator[str]:
    """The URLs that ``LinkExtractor()`` finds, without their fragments, and without most of those
    that this crawl, or this task, has been given for an earlier page of the same site."""
    if not isinstance(response, HtmlResponse):
        return
    memory, base = _memory_for(spider.crawler, response), get_base_url(response)
    origin, folder, whole = _contexts(response, base)
    for href in dict.fromkeys(ANCHORS.extract(response.text).to_dict()["links"]):
        href = href.strip(HTML5_WHITESPACE)
        head = href[: href.find("#") + 1] or href
        context = origin if NEEDS_ORIGIN(head) else folder if NEEDS_FOLDER(head) else whole
        url = memory.is_new(context, head) and _resolve(href, base, response)
        if url and memory.is_new(origin, "", url):
            yield url


def forget_links(crawler: Crawler) -> None:
    """For when the requests that were made of them may have been lost."""
    _memories.pop(crawler, None)


def _memory_for(crawler: Crawler, response: Response) -> Memory:
    meta = response.request.meta if response.request else {}
    if 0 < crawler.settings.getint("DEPTH_LIMIT") <= meta.get("depth", 0):
        return Memory()  # these will be dropped, and may yet be found less deep
    owner = meta.get(TASK) or crawler
    if owner not in _memories:
        _memories[owner] = Memory()
    return _memories[owner]


def _contexts(response: HtmlResponse, base: str) -> tuple[str, str, str]:
    """Each has the page's host: a spider may follow on one site what it leaves on another."""
    own, parts = urlsplit(response.url).netloc, urlsplit(base)
    whole = f"{own} {response.encoding} {base} {response.url}"
    if not (parts.scheme in ("http", "https") and parts.netloc):
        return whole, whole, whole
    origin = f"{own} {response.encoding} {parts.scheme}://{parts.netloc}"
    return origin, f"{origin}{parts.path.rpartition('/')[0]}/", whole


def _resolve(href: str, base: str, response: HtmlResponse) -> str:
    try:
        url = safe_url_string(urljoin(base, href), encoding=response.encoding)
        url = urljoin(response.url, url).partition("#")[0]
        is_page = url.startswith(SCHEMES) and not urlparse(url).path.lower().endswith(NOT_PAGES)
    except ValueError:
        return ""
    return url if is_page else ""
