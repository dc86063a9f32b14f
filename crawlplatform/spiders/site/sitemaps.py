"""Finds a site's sitemaps, and requests the pages that they list."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.exceptions import ResponseDataLossError
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.parameters import HAS_REAL_ID, with_real_ids
from crawlplatform.discovery.reporting import is_refusal, report_cut, report_lost
from crawlplatform.discovery.scope import SITE, is_on_site
from crawlplatform.extract.content_type import media_type
from crawlplatform.extract.sitemap import Sitemap, sitemaps_in_robots
from crawlplatform.extract.size import MAX_SMALL_BYTES
from crawlplatform.extract.urls import resolve
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET, ENGINE, OPTIONAL, Cut
from crawlplatform.spiders.site.crawl import SiteCrawl, request_of
from crawlplatform.spiders.site.links import LinkCallbacks
from crawlplatform.text_files import decode

MAX_SITEMAPS = 1000
FIRST_SITEMAPS = 10
MAY_BE_PAGE = "may_be_page"  # a meta key: a page's <link rel=sitemap> may name a page of links
STARTS_AS_SITEMAP = re.compile(
    rb"[^<]{0,100}(<\?[^<>]*>\s*)*<(urlset|sitemapindex|rss|feed)\b"
).match
NAMES_SITEMAP = re.compile(rb"map[ \t]*+:", re.IGNORECASE).search


class SitemapCallbacks(LinkCallbacks):
    """In these methods, ``depth`` is that of the listed pages."""

    def follow_sitemaps(self, crawl: SiteCrawl, page: FetchedPage, depth: int) -> Iterator[Request]:
        """Follow those of the page's host and those that it names. It may also be one itself."""
        if (host := urlsplit(page.address).netloc) not in crawl.state.hosts:
            crawl.state.hosts.add(host)
            yield Request(
                resolve("/robots.txt", page.address),
                self.parse_robots,
                errback=self.robots_failed,
                cb_kwargs={"depth": depth},
                meta={OPTIONAL: True, SITE: crawl.site},
                dont_filter=not crawl.has_worker,  # a page may have linked to it too
            )
        named = (url for url in page.navigation.sitemaps if crawl.state.links.is_new("map", url))
        yield from self._request_named(crawl, named, depth, {MAY_BE_PAGE: True})
        if _may_be_sitemap(page, is_start=depth == 1) and (sitemap := page.sitemap):
            yield from self._follow_listed(crawl, page, sitemap, depth)

    def will_read_as_sitemap(self, request: Request, page: FetchedPage) -> bool:
        if request.callback in (self.parse_sitemap, self.parse_guess):
            return True
        is_start = request.cb_kwargs.get("depth") == 0
        return self.crawl_of(request).options.sitemaps and _may_be_sitemap(page, is_start=is_start)

    def parse_robots(self, response: Response, depth: int = 1) -> Iterator[Request]:
        start = response.body[:MAX_SMALL_BYTES]
        if NAMES_SITEMAP(response.body, len(start)):
            cause = "a robots.txt that names sitemaps after its first 1MB"
            report_lost(self.crawler, request_of(response), cause)
        if named := sitemaps_in_robots(response.url, decode(start, errors="replace")):
            yield from self._request_named(self.crawl_of(response), named, depth, {})
        else:
            yield self._guess_sitemap(request_of(response))

    def robots_failed(self, failure: Failure) -> Iterator[Request]:
        yield self._guess_sitemap(request_of(failure))

    def parse_sitemap(self, response: Response, depth: int = 1) -> Iterator[Request]:
        crawl, request = self.crawl_of(response), request_of(response)
        page = crawl.read(response)
        may_be_page = MAY_BE_PAGE in request.meta or _first_url(request).endswith((".htm", ".html"))
        if sitemap := page.sitemap:
            yield from self._follow_listed(crawl, page, sitemap, depth)
        elif page.is_html and may_be_page and is_on_site(crawl.site, response.url):
            yield from crawl.request_page(response.url, depth, {})
        else:
            report_lost(self.crawler, request, "a sitemap that is not XML or a list of URLs")

    def sitemap_failed(self, failure: Failure) -> None:
        """A page that is gone or forbidden is no loss, but a sitemap may list other pages."""
        request, error = request_of(failure), failure.value
        if is_refusal(error):
            cause = f"HTTP {error.response.status}" if isinstance(error, HttpError) else error
            report_lost(self.crawler, request, f"a sitemap that cannot be read ({cause})")
        else:
            self.logger.warning("No sitemap from %s: %s", mask_url(request.url), error)

    def parse_guess(self, response: Response, depth: int) -> Iterator[Request]:
        """Many sites answer any address with a page, so only a real sitemap counts."""
        crawl = self.crawl_of(response)
        if sitemap := (page := crawl.read(response)).sitemap:
            yield from self._follow_listed(crawl, page, sitemap, depth)

    def guess_failed(self, failure: Failure) -> None:
        if isinstance(failure.value, ResponseDataLossError):
            report_lost(self.crawler, request_of(failure), "a damaged sitemap (it ends early)")

    def _follow_listed(
        self, crawl: SiteCrawl, page: FetchedPage, sitemap: Sitemap, depth: int
    ) -> Iterator[Request]:
        if sitemap.damage:
            cause = f"a damaged sitemap ({sitemap.damage})"
            report_lost(self.crawler, request_of(page.response), cause)
        yield from self._request_named(crawl, sitemap.sitemaps, depth, {})
        listed = self._request_listed(crawl, sitemap.pages, depth)
        yield from self.until_closing(request_of(page.response), listed)

    def _request_listed(self, crawl: SiteCrawl, urls: list[str], depth: int) -> Iterator[Request]:
        real_ids = with_real_ids(urls)
        crawl.state.listed |= dict.fromkeys(urls, depth)
        for url in urls:
            crawl.state.listed.pop(url, None)
            if not is_on_site(crawl.site, url):
                report_cut(self.crawler, Cut.OFF_SITE, url)
            elif crawl.options.allows(url):
                meta = {HAS_REAL_ID: True} if url in real_ids else {}
                yield from crawl.request_page(url, depth, meta)

    def _request_named(
        self, crawl: SiteCrawl, urls: Iterable[str], depth: int, meta: dict[str, Any]
    ) -> Iterator[Request]:
        """A sitemap may be on any host. Only the pages that it lists must be on the site.

        In a long list, the later ones wait for the pages of the first, so that pages flow early.
        A link may then be first to a listed page, so with the user's own depth none waits.
        """
        for number, url in enumerate(urls):
            may_wait = number >= FIRST_SITEMAPS and crawl.options.depth is None
            request = Request(
                url,
                self.parse_sitemap,
                errback=self.sitemap_failed,
                cb_kwargs={"depth": depth},
                meta={SITE: crawl.site, ENGINE: "http", BUDGET: ["sitemaps", MAX_SITEMAPS], **meta},
                priority=-depth - 1 if may_wait else 0,
                dont_filter=not crawl.has_worker,
            )
            if crawl.fits_budget(request):
                yield request

    def _guess_sitemap(self, robots: Request) -> Request:
        return Request(
            resolve("/sitemap.xml", _first_url(robots)),
            self.parse_guess,
            errback=self.guess_failed,
            cb_kwargs=robots.cb_kwargs,
            meta={SITE: robots.meta[SITE], ENGINE: "http", OPTIONAL: True},
            dont_filter=not self.crawl_of(robots).has_worker,
        )


def _may_be_sitemap(page: FetchedPage, *, is_start: bool) -> bool:
    """Any text file may have a list of URLs, so only the start URL is read as one."""
    if page.is_html:
        return bool(STARTS_AS_SITEMAP(page.html))
    is_xml = "xml" in media_type(page.content_type) or STARTS_AS_SITEMAP(page.response.body)
    return bool(is_start or is_xml or page.address.endswith(".xml.gz"))


def _first_url(request: Request) -> str:
    return str(request.meta.get("redirect_urls", [request.url])[0])
