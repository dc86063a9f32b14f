"""Crawls any one site, breadth first, from its links and sitemaps."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any
from urllib.parse import urldefrag, urljoin, urlsplit

from scrapy import Request, Spider
from scrapy.http import HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor
from scrapy.spidermiddlewares.httperror import HttpError
from scrapy.utils.sitemap import sitemap_urls_from_robots
from twisted.python.failure import Failure
from w3lib.url import canonicalize_url

from crawlplatform.domains import domain_of
from crawlplatform.extract.sitemap import read_sitemap
from crawlplatform.spiders import BUDGET_STAT, GONE, OPTIONAL

MAX_SITEMAPS = 1000


class SiteSpider(Spider):
    """``scrapy crawl site -a url=https://example.com -a depth=2 -O pages.jsonl``"""

    name = "site"
    custom_settings = {"SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue"}

    def __init__(
        self, url: str = "", depth: str = "25", max_pages: str = "100000", _job: str = ""
    ) -> None:
        super().__init__(_job=_job)
        self.url = _web_address(url)
        self.depth = _whole_number("depth", depth, least=0)
        self.max_pages = _whole_number("max_pages", max_pages, least=1)
        self.allowed_domains = [domain_of(self.url)]
        self._home = ""
        self._links = LinkExtractor()
        self._pages: set[str] = set()
        self._sitemaps: set[str] = set()

    async def start(self) -> AsyncIterator[Request]:
        self._pages.add(canonicalize_url(self.url))
        # Unfiltered, because it may redirect to another domain, or to itself to set a cookie.
        yield self._page_request(self.url, depth=0).replace(dont_filter=True)

    def parse_page(self, response: Response, depth: int) -> Iterator[dict[str, Any] | Request]:
        if depth == 0:
            self.allowed_domains = [domain_of(response.url)]
            self._home = canonicalize_url(response.url)
        elif canonicalize_url(response.url) == self._home:
            return  # Scrapy's duplicate filter knows every page but this one
        yield _item(response, depth)
        if depth >= self.depth:
            return
        if isinstance(response, HtmlResponse):
            links = self._links.extract_links(response)
            yield from self._follow((link.url for link in links), depth + 1)
        if depth == 0:
            robots = response.urljoin("/robots.txt")
            yield Request(robots, self.parse_robots, errback=self._no_robots, meta={OPTIONAL: True})

    def parse_robots(self, response: Response) -> Iterator[Request]:
        if named := list(sitemap_urls_from_robots(response.body, base_url=response.url)):
            return self._read_sitemaps(named, guessed=False)
        return self._guess_sitemap(response.url)

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        listing = read_sitemap(response.body)
        yield from self._read_sitemaps(listing.sitemaps, guessed=False)
        yield from self._follow(listing.pages, depth=1)

    def _page_failed(self, failure: Failure) -> Iterator[dict[str, Any]]:
        request: Request = failure.request  # type: ignore[attr-defined]
        error = failure.value
        if isinstance(error, HttpError) and error.response.status in GONE:
            yield _item(error.response, request.cb_kwargs["depth"])
        else:
            self.logger.warning("No page from %s: %s", request.url, error)

    def _no_robots(self, failure: Failure) -> Iterator[Request]:
        return self._guess_sitemap(failure.request.url)  # type: ignore[attr-defined]

    def _guess_sitemap(self, url: str) -> Iterator[Request]:
        return self._read_sitemaps([urljoin(url, "/sitemap.xml")], guessed=True)

    def _read_sitemaps(self, urls: Iterable[str], *, guessed: bool) -> Iterator[Request]:
        for url in self._new(urls, self._sitemaps, MAX_SITEMAPS, "sitemaps"):
            yield Request(url, self.parse_sitemap, meta={OPTIONAL: guessed})

    def _follow(self, urls: Iterable[str], depth: int) -> Iterator[Request]:
        for url in self._new(urls, self._pages, self.max_pages, "max_pages"):
            yield self._page_request(url, depth)

    def _page_request(self, url: str, depth: int) -> Request:
        return Request(
            url,
            self.parse_page,
            errback=self._page_failed,
            cb_kwargs={"depth": depth},
            priority=-depth,
        )

    def _new(self, urls: Iterable[str], seen: set[str], most: int, what: str) -> Iterator[str]:
        """Those of the URLs that are on the site and not yet seen, while the budget lasts."""
        for url in filter(self._on_site, urls):
            if (key := canonicalize_url(url)) in seen or key == self._home:
                continue
            if len(seen) >= most:
                self.crawler.stats.set_value(BUDGET_STAT, f"{what} = {most}")
                return
            seen.add(key)
            yield urldefrag(url).url

    def _on_site(self, url: str) -> bool:
        return _is_web_address(url) and domain_of(url) in self.allowed_domains


def _item(response: Response, depth: int) -> dict[str, Any]:
    title = None
    if isinstance(response, HtmlResponse):
        title = response.xpath("normalize-space((//title[not(ancestor::svg)])[1])").get() or None
    return {"url": response.url, "status": response.status, "title": title, "depth": depth}


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _web_address(url: str) -> str:
    if not _is_web_address(url.strip()):
        raise ValueError(f"url must be an address such as https://example.com, not {url!r}")
    return urldefrag(url.strip()).url


def _whole_number(name: str, text: str, *, least: int) -> int:
    if not (str(text).isdecimal() and int(text) >= least):
        raise ValueError(f"{name} must be a whole number from {least} up, not {text!r}")
    return int(text)
