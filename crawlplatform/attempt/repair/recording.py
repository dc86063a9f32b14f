"""Records a spider's queries on some of the last good job's pages, beside the failed job's."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import getitem

from lxml import etree
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from crawlplatform.archive import records
from crawlplatform.archive.identity import RequestIdentity
from crawlplatform.archive.reader import ArchiveReader
from crawlplatform.attempt.repair.items import first_request, page_id
from crawlplatform.errors import NotFoundError
from crawlplatform.ids import short_id
from crawlplatform.middlewares.replay import redirected, to_response
from crawlplatform.protocol import MAX_SELECTOR_LENGTH, MB
from crawlplatform.repair.finder import PagePair
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element, Query

MAX_PAGES = 60
MAX_PAGES_OF_A_KIND = 15
# From this many pages of a kind on, every other one is left for the proof.
PAGES_ALWAYS_USED = 3
MAX_HTML_BYTES = 24 * MB
MAX_QUERIES_PER_PAGE = 200
MAX_CALLS_PER_QUERY = 100
MAX_REDIRECTS = 20

Path = tuple[int, ...]
"""An element's position among its siblings, and those of its ancestors, from the root down."""


@dataclass
class _Recorded:
    old: Page
    new: Page
    paths: dict[Query, dict[Path, None]] = field(default_factory=lambda: defaultdict(dict))


class QueryRecording:
    def __init__(self, crawler: Crawler, failed: ArchiveReader) -> None:
        self.requested: set[str] = set()
        self.used: set[str] = set()
        """The ids of the pages from which selectors are found."""
        self.unlike = 0
        self._failed, self._bytes = failed, 0
        self._seen: Counter[object] = Counter()
        self._by_content: dict[str, _Recorded] = {}
        crawler.signals.connect(self._choose, signals.response_received)

    def observe(self, query: Query, context: object) -> None:
        if not (etree.iselement(context) and len(query.text) <= MAX_SELECTOR_LENGTH // 2):
            return
        root, path = _root_and_path(context)
        page = self._by_content.get(_content_id(root))
        has_room = page and (query in page.paths or len(page.paths) < MAX_QUERIES_PER_PAGE)
        if page and has_room and len(page.paths[query]) < MAX_CALLS_PER_QUERY:
            page.paths[query][path] = None

    def pairs(self) -> list[PagePair]:
        return [PagePair(each.old, each.new, [*_calls(each)]) for each in self._by_content.values()]

    def _choose(self, response: Response, request: Request) -> None:
        self.requested.add(page := page_id(request))
        is_full = len(self.used) >= MAX_PAGES or self._bytes >= MAX_HTML_BYTES
        if is_full or response.status != 200 or not isinstance(response, HtmlResponse):
            return
        kind = (getattr(request.callback, "__name__", ""), request.meta.get("rule"))
        seen = self._seen[kind]
        if seen >= 2 * MAX_PAGES_OF_A_KIND or not (later := self._in_failed_job(request)):
            return
        self._seen[kind] += 1
        if seen >= PAGES_ALWAYS_USED and seen % 2:
            return
        old = Page(response.url, response.text)
        is_html = later.status == 200 and isinstance(later, HtmlResponse)
        new = Page(later.url, later.text if is_html else "")
        if not new.has_content_of(old):
            self.unlike += 1
            return
        self.used.add(page)
        self._bytes += len(response.body) + len(later.body)
        self._by_content.setdefault(_content_id(old.root), _Recorded(old, new))

    def _in_failed_job(self, request: Request) -> Response | None:
        request = first_request(request)
        identity = RequestIdentity.of(request)
        with suppress(*records.DAMAGE, NotFoundError):
            for _ in range(MAX_REDIRECTS):
                if not (place := self._failed.find(identity)):
                    break
                archived = self._failed.read(place)
                if not archived.replay.redirect:
                    return to_response(request, archived)
                request = redirected(request, *archived.replay.redirect)
                identity = identity.redirected(request)
        return None


@lru_cache(maxsize=32)
def _content_id(root: Element) -> str:
    """An item loader, or the spider itself, may parse a response's text once more."""
    return short_id(etree.tostring(root))


def _root_and_path(element: Element) -> tuple[Element, Path]:
    path = []
    while (parent := element.getparent()) is not None:
        path.append(parent.index(element))
        element = parent
    return element, tuple(reversed(path))


def _calls(page: _Recorded) -> Iterator[tuple[Query, Element]]:
    for query, paths in page.paths.items():
        for path in paths:
            with suppress(IndexError):  # the spider has changed its own copy of the page
                yield query, reduce(getitem, path, page.old.root)
