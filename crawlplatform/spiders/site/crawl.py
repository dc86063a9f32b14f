"""The crawl of one site, as a callback sees it: its options, its state and its page requests."""

from collections.abc import Iterator
from typing import Any, cast

from scrapy import Request
from scrapy.http import Response
from twisted.python.failure import Failure

from crawlplatform import Task, TaskSpider
from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.parameters import page_address, page_fingerprint, without_tracking
from crawlplatform.discovery.reporting import report_budget, report_cut
from crawlplatform.discovery.scope import IS_TOO_DEEP, SITE, is_on_site
from crawlplatform.discovery.state import SiteState
from crawlplatform.discovery.traps import LIMITS, NO_TRAIL, TRAIL, Inspection, Trail
from crawlplatform.domains import domain_of
from crawlplatform.extract.urls import without_fragment
from crawlplatform.links import is_at_depth_limit, memory
from crawlplatform.meta import BUDGET, Cut
from crawlplatform.spiders.site.options import DEFAULT_DEPTH, SiteOptions
from crawlplatform.task import task_of

Item = dict[str, Any]


class SiteCallbacks(TaskSpider):
    """The base of the classes that each give the spider the callbacks for one kind of request."""

    options: SiteOptions
    parse_page: Any
    page_failed: Any

    def crawl_of(self, result: Request | Response | Failure) -> "SiteCrawl":
        """The start URL is tied to no site until it is fetched, since it may redirect."""
        request = request_of(result)
        site = request.meta.get(SITE, "")
        if not site and isinstance(result, Response):
            site = domain_of(result.url)
        return SiteCrawl(self, task_of(request), site)


def request_of(result: Request | Response | Failure) -> Request:
    return cast(Request, getattr(result, "request", result))


class SiteCrawl:
    def __init__(self, spider: SiteCallbacks, task: Task | None, site: str = "") -> None:
        self.site = site
        self.options = spider.options.for_task(task)
        self.state = memory(SiteState, spider.crawler, task)
        self.has_worker = spider.settings.getbool("CRAWL_HAS_WORKER")
        self._spider, self._crawler = spider, spider.crawler
        self._is_on_frontier = self.has_worker and task is None

    def read(self, response: Response) -> FetchedPage:
        return FetchedPage(response, self.options.extract, obey_nofollow=self.options.nofollow)

    def request_page(self, url: str, depth: int, meta: dict[str, Any]) -> Iterator[Request]:
        url = without_fragment(url)
        if (address := page_address(url)) != url:
            report_cut(self._crawler, Cut.PARAMETERS, address)
        if self.options.depth is None and depth > DEFAULT_DEPTH:
            meta = meta | {IS_TOO_DEEP: True}
        request = Request(
            without_tracking(url),
            self._spider.parse_page,
            errback=self._spider.page_failed,
            cb_kwargs={"depth": depth},
            meta={SITE: self.site, BUDGET: ["max_pages", self.options.max_pages], **meta},
            priority=-depth,
        )
        if not self.was_fetched(request) and self.fits_budget(request):
            yield request

    def inspect_links(self, page: FetchedPage) -> Inspection:
        """Choose which of the page's new links to follow, and report those that are cut."""
        request, links = request_of(page.response), page.unseen_links(self.state.links)
        on_site = [url for url in links if is_on_site(self.site, url)]
        found = self.state.traps.inspect(page, on_site, Trail(*request.meta.get(TRAIL, NO_TRAIL)))
        for url, kind in found.cut.items():
            report_cut(self._crawler, kind, page_address(url))
            report_budget(self._crawler, request, LIMITS[kind])
        if found.is_copy:
            report_cut(self._crawler, Cut.COPIES, page.address)
        elif not is_at_depth_limit(self._crawler, request):
            # A link that was cut here may be a real one on another page.
            page.remember((url for url in links if url not in found.cut), self.state.links)
        return found

    def claim(self, request: Request) -> bool:
        """Return False if another redirect has led to this page. A frontier sees to that itself."""
        is_first = not self.was_fetched(request)
        if not self._is_on_frontier:
            self.state.fetched.add(page_fingerprint(request))
        return is_first

    def was_fetched(self, request: Request) -> bool:
        return bool(self.state.fetched) and page_fingerprint(request) in self.state.fetched

    def fits_budget(self, request: Request) -> bool:
        """In a plain crawl, admit a request that is new and within its budget, as a worker does."""
        if self.has_worker:
            return True
        budget, limit = request.meta[BUDGET]
        queued = self.state.queued[budget]
        if (fingerprint := page_fingerprint(request)) in queued:
            return False
        if len(queued) >= limit:
            report_budget(self._crawler, request, f"{budget} = {limit}")
            return False
        queued.add(fingerprint)
        return True
