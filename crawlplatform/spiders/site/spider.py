"""Crawls any one site, breadth first, from its links and sitemaps."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import Any, Self

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.spidermiddlewares.httperror import HttpError
from twisted.python.failure import Failure

from crawlplatform import Task
from crawlplatform.discovery.file_links import PAGES_ONLY, is_named_like_file, stop_unless_page
from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.parameters import address_of
from crawlplatform.discovery.reporting import report_budget, report_cut
from crawlplatform.discovery.scope import OFF_SITE, OUT_OF_SCOPE, SITE, TOO_DEEP, is_on_site
from crawlplatform.extract.sitemap import is_large_sitemap
from crawlplatform.extract.size import is_large
from crawlplatform.extract.urls import check_url, without_fragment
from crawlplatform.large_pages.extension import portable
from crawlplatform.masking import mask_url
from crawlplatform.meta import BUDGET, GONE, Cut
from crawlplatform.spiders import browser_like
from crawlplatform.spiders.arguments import web_address
from crawlplatform.spiders.site.canonical import CanonicalCallbacks
from crawlplatform.spiders.site.crawl import Item, SiteCrawl, request_of
from crawlplatform.spiders.site.options import DEFAULT_DEPTH, SiteOptions
from crawlplatform.spiders.site.sitemaps import SitemapCallbacks


class _Default(str):
    """An argument's default, which can be told from an equal value that the user gave."""


NO_DEPTH = _Default(DEFAULT_DEPTH)


class SiteSpider(SitemapCallbacks, CanonicalCallbacks):
    """``scrapy crawl site -a url=https://example.com -a depth=2 -O pages.jsonl``

    On a frontier any worker may get any page, so all that a callback needs travels in the request.
    """

    name = "site"
    partial_tasks = True
    custom_settings = {
        **browser_like.SETTINGS,
        "CRAWL_RESUME": True,
        "DOWNLOADER_MIDDLEWARES": {
            **browser_like.DOWNLOADER_MIDDLEWARES,
            "crawlplatform.middlewares.refresh.RefreshMiddleware": None,
            "crawlplatform.discovery.refresh.SiteRefreshMiddleware": 580,
            "crawlplatform.discovery.scope.ScopeMiddleware": 110,  # after robots.txt
            # This middleware and the next are not needed here, and would slow down every link.
            "scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": None,
        },
        "SPIDER_MIDDLEWARES": {
            "scrapy.spidermiddlewares.metacopy.MetaCopyDetectionMiddleware": None
        },
        "REQUEST_FINGERPRINTER_CLASS": "crawlplatform.discovery.parameters.PageFingerprinter",
        "SCHEDULER_MEMORY_QUEUE": "scrapy.squeues.FifoMemoryQueue",
        "URLLENGTH_LIMIT": 0,  # Scrapy would drop a long link without telling the job
    }

    def __init__(
        self,
        url: str = "",
        depth: str = NO_DEPTH,
        max_pages: str = "100000",
        extract: str = "",
        tasks: str = "",
        column: str = "",
        _job: str = "",
        encoding: str = "",
        nofollow: str = "false",
        canonical: str = "false",
        sitemaps: str = "true",
        include: str = "",
        exclude: str = "",
    ) -> None:
        super().__init__(tasks=tasks, column=column, _job=_job, encoding=encoding)
        self.url = url and check_url(url)
        self.options = SiteOptions().updated(
            depth=None if depth is NO_DEPTH else depth,
            max_pages=max_pages,
            extract=extract,
            nofollow=nofollow,
            canonical=canonical,
            sitemaps=sitemaps,
            include=include,
            exclude=exclude,
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        crawler.signals.connect(spider.check_redirect, signals.request_scheduled)
        crawler.signals.connect(stop_unless_page, signals.headers_received)
        return spider

    async def start(self) -> AsyncIterator[Request]:
        for request in SiteCrawl(self, None).request_page(check_url(self.url), 0, {}):
            yield request

    def requests_for(self, task: Task) -> Iterator[Request]:
        """The task's key is a URL or a domain. Its columns override the spider's arguments."""
        return SiteCrawl(self, task).request_page(check_url(web_address("url", task.key)), 0, {})

    def parse_page(self, response: Response, depth: int) -> Iterator[Item | Request]:
        crawl, request = self.crawl_of(response), request_of(response)
        page = crawl.read(response)
        if request.meta.get(PAGES_ONLY) and not page.is_html:
            return
        if crawl.options.depth is not None and depth >= crawl.options.depth:
            crawl.state.depths.record(page.address, depth)  # a redirect may have led here
            yield from self._item(crawl, page, depth)
            return
        found, shorter_ways = crawl.inspect_links(page, depth + 1)
        if not found.is_copy:
            yield from self._item(crawl, page, depth)
        yield from self.until_closing(request, self.follow(crawl, found.follow, depth + 1))
        yield from self.follow_again(crawl, shorter_ways, depth + 1)
        if crawl.options.sitemaps:
            yield from self.follow_sitemaps(crawl, page, depth + 1)

    def page_failed(self, failure: Failure) -> Iterator[Item | Request]:
        crawl, request, error = self.crawl_of(failure), request_of(failure), failure.value
        if isinstance(error, HttpError) and error.response.status in GONE:
            if (address := address_of(request)) != without_fragment(request.url):
                # An old session id may be the cause, and links without one were taken as known.
                meta = {key: request.meta[key] for key in (SITE, BUDGET)} | {"dont_redirect": True}
                yield request.replace(url=address, meta=meta, dont_filter=True)
            elif not request.meta.get(PAGES_ONLY) and crawl.claim_item(request):
                yield crawl.read(error.response).item(request.cb_kwargs["depth"])
        elif isinstance(error, IgnoreRequest) and str(error) == TOO_DEEP:
            report_cut(self.crawler, Cut.TOO_DEEP, address_of(request))
            report_budget(self.crawler, request, f"depth = {DEFAULT_DEPTH}")
        else:
            self.logger.warning("No page from %s: %s", mask_url(request.url), error)

    def check_redirect(self, request: Request) -> None:
        """Follow each redirect that may lead to a new page of the site."""
        if "redirect_urls" not in request.meta:
            return
        # The duplicate filter would drop a URL that several redirects pass through, as to get a
        # cookie, and one that differs from the redirect's source only in the order of its query.
        request.dont_filter = True
        crawl = self.crawl_of(request)
        if is_on_site(crawl.site, request.url):
            if request.callback != self.parse_page:
                return
            if crawl.site and not crawl.options.allows(request.url):
                raise IgnoreRequest("it leads to a page that is not included")
            if crawl.was_fetched(request):
                raise IgnoreRequest("it leads to a page that was already fetched")
            if not is_named_like_file(request.url):
                request.meta.pop(PAGES_ONLY, None)
        elif request.callback == self.parse_sample:  # its errback has other links to follow
            request.meta.update({OUT_OF_SCOPE: OFF_SITE, "dont_obey_robotstxt": True})
        elif request.callback in (self.parse_page, self.parse_links):
            report_cut(self.crawler, Cut.OFF_SITE, request.url.partition("?")[0])
            raise IgnoreRequest(OFF_SITE)

    def plan_read_ahead(self, request: Request, response: Response) -> Callable[[], object] | None:
        body = response.body
        is_page = request.callback == self.parse_page and isinstance(response, HtmlResponse)
        is_costly = is_large(body) if is_page else is_large_sitemap(body)
        if not is_costly or request.callback == self.parse_robots:
            return None
        page = self.crawl_of(request).read(portable(response))
        as_sitemap = self.will_read_as_sitemap(request, page)
        if not (as_sitemap or (page.is_html and is_large(body))):
            return None
        return partial(page.read_ahead, as_sitemap=as_sitemap)

    def _item(self, crawl: SiteCrawl, page: FetchedPage, depth: int) -> Iterator[Item | Request]:
        """The start page is fetched for its links, even if it is not included."""
        if crawl.options.allows(page.address) and crawl.claim_item(request_of(page.response)):
            yield from self.item_if_canonical(crawl, page, crawl.item_of(page, depth))
