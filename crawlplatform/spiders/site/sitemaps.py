"""Finds a site's sitemaps, and requests the pages that they list."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request
from scrapy.http import Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.reporting import is_refusal, report_lost
from crawlplatform.discovery.scope import SITE, is_on_site
from crawlplatform.extract.content_type import media_type
from crawlplatform.extract.sitemap import Sitemap, read_sitemap, sitemaps_in_robots
from crawlplatform.extract.urls import resolve
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET, ENGINE, OPTIONAL
from crawlplatform.spiders.site.crawl import SiteCrawl, request_of
from crawlplatform.spiders.site.links import LinkCallbacks
from crawlplatform.text_files import decode

MAX_SITEMAPS = 1000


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
        yield from self._request_named(crawl, named, depth)
        is_xml = "xml" in media_type(page.content_type) or page.address.endswith(".xml.gz")
        if is_xml and not page.is_html and (sitemap := _read(page)):
            yield from self._follow_listed(crawl, page, sitemap, depth)

    def parse_robots(self, response: Response, depth: int = 1) -> Iterator[Request]:
        if named := sitemaps_in_robots(response.url, decode(response.body, errors="replace")):
            yield from self._request_named(self.crawl_of(response), named, depth)
        else:
            yield self._guess_sitemap(request_of(response))

    def robots_failed(self, failure: Failure) -> Iterator[Request]:
        yield self._guess_sitemap(request_of(failure))

    def parse_sitemap(self, response: Response, depth: int = 1) -> Iterator[Request]:
        crawl, request = self.crawl_of(response), request_of(response)
        page = crawl.read(response)
        if sitemap := _read(page):
            yield from self._follow_listed(crawl, page, sitemap, depth)
        elif page.is_html and _first_url(request).endswith((".htm", ".html")):
            yield from self.follow(crawl, crawl.inspect_links(page).follow, depth)
        elif not request.meta.get(OPTIONAL):  # many sites answer a guess with a page
            report_lost(self.crawler, request, "a sitemap that is not XML or a list of URLs")

    def sitemap_failed(self, failure: Failure) -> None:
        """A page that is gone or forbidden is no loss, but a sitemap may list other pages."""
        request, error = request_of(failure), failure.value
        if request.meta.get(OPTIONAL):
            return
        if is_refusal(error):
            cause = f"HTTP {error.response.status}" if isinstance(error, HttpError) else error
            report_lost(self.crawler, request, f"a sitemap that cannot be read ({cause})")
        else:
            self.logger.warning("No sitemap from %s: %s", mask_url(request.url), error)

    def _follow_listed(
        self, crawl: SiteCrawl, page: FetchedPage, sitemap: Sitemap, depth: int
    ) -> Iterator[Request]:
        if sitemap.damage:
            cause = f"a damaged sitemap ({sitemap.damage})"
            report_lost(self.crawler, request_of(page.response), cause)
        yield from self._request_named(crawl, sitemap.sitemaps, depth)
        for url in sitemap.pages:
            if is_on_site(crawl.site, url):
                yield from crawl.request_page(url, depth, {})

    def _request_named(
        self, crawl: SiteCrawl, urls: Iterable[str], depth: int
    ) -> Iterator[Request]:
        """A sitemap may be on any host. Only the pages that it lists must be on the site."""
        meta = {BUDGET: ["sitemaps", MAX_SITEMAPS]}
        return filter(crawl.fits_budget, (self._request(crawl, url, depth, meta) for url in urls))

    def _guess_sitemap(self, robots: Request) -> Request:
        url, depth = resolve("/sitemap.xml", _first_url(robots)), robots.cb_kwargs["depth"]
        return self._request(self.crawl_of(robots), url, depth, {OPTIONAL: True})

    def _request(self, crawl: SiteCrawl, url: str, depth: int, meta: dict[str, Any]) -> Request:
        return Request(
            url,
            self.parse_sitemap,
            errback=self.sitemap_failed,
            cb_kwargs={"depth": depth},
            meta={SITE: crawl.site, ENGINE: "http", **meta},
            dont_filter=not crawl.has_worker,
        )


def _read(page: FetchedPage) -> Sitemap | None:
    return read_sitemap(page.response.url, page.response.body, page.content_type)


def _first_url(request: Request) -> str:
    return str(request.meta.get("redirect_urls", [request.url])[0])
