"""The crawl of one site, as a callback sees it: its options, its state and its page requests."""

from collections.abc import Iterator
from typing import Any, cast

from scrapy import Request
from scrapy.http import Response
from twisted.python.failure import Failure

from crawlplatform import Task, TaskSpider
from crawlplatform.discovery.depths import MIN_AFFECTED_DEPTH
from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.parameters import (
    HAS_REAL_ID,
    page_address,
    page_fingerprint,
    without_tracking,
)
from crawlplatform.discovery.reporting import report_budget, report_cut
from crawlplatform.discovery.scope import OUT_OF_SCOPE, SITE, TOO_DEEP, is_on_site
from crawlplatform.discovery.state import SiteState
from crawlplatform.discovery.traps import LIMITS, NO_TRAIL, TRAIL, Inspection, Trail
from crawlplatform.domains import domain_of
from crawlplatform.extract.urls import without_fragment
from crawlplatform.links import is_at_depth_limit, memory
from crawlplatform.meta import BUDGET, BUDGET_STAT, INTERRUPTED, Cut
from crawlplatform.scrapy_internals import is_closing
from crawlplatform.spiders.site.options import DEFAULT_DEPTH, SiteOptions
from crawlplatform.task import task_of

Item = dict[str, Any]

MIN_REQUESTS_TO_INTERRUPT = 5000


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

    def until_closing(self, parent: Request, requests: Iterator[Request]) -> Iterator[Request]:
        """Scrapy closes only when every callback has ended, which this one may take long to do."""
        may_stop = not self.crawler.settings["JOBDIR"]  # its next run would not repeat the parent
        for count, request in enumerate(requests):
            if may_stop and count >= MIN_REQUESTS_TO_INTERRUPT and is_closing(self.crawler):
                parent.meta[INTERRUPTED] = True
                return
            yield request


def request_of(result: Request | Response | Failure) -> Request:
    return cast(Request, getattr(result, "request", result))


class SiteCrawl:
    def __init__(self, spider: SiteCallbacks, task: Task | None, site: str = "") -> None:
        self.site = site
        self.options = spider.options.for_task(task)
        self.state = memory(SiteState, spider.crawler, task)
        self.has_worker = spider.settings.getbool("CRAWL_HAS_WORKER")
        self._spider, self._crawler, self._task = spider, spider.crawler, task
        self._is_on_frontier = self.has_worker and task is None

    def covers(self, url: str) -> bool:
        return is_on_site(self.site, url) and self.options.allows(url)

    def read(self, response: Response) -> FetchedPage:
        nofollow, canonical = self.options.nofollow, self.options.canonical
        extract = self.options.extract
        return FetchedPage(response, extract, obey_nofollow=nofollow, obey_canonical=canonical)

    def request_page(self, url: str, depth: int, meta: dict[str, Any]) -> Iterator[Request]:
        """Yield the request, unless it is known to be a duplicate or over the budget."""
        if self._has_reached_max_pages():
            return
        depth = min(depth, self.state.listed.get(url, depth))  # a link may overtake its sitemap
        url = without_fragment(url)
        if (address := page_address(url, has_real_id=HAS_REAL_ID in meta)) != url:
            report_cut(self._crawler, Cut.PARAMETERS, address)
        if self.options.depth is None and depth > DEFAULT_DEPTH:
            meta = meta | {OUT_OF_SCOPE: TOO_DEEP}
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

    def _has_reached_max_pages(self) -> bool:
        task, stats = self._task, self._crawler.stats
        budget = task.exhausted_budget if task else stats.get_value(BUDGET_STAT, "")
        return bool(budget == f"max_pages = {self.options.max_pages}")

    def item_of(self, page: FetchedPage, depth: int) -> Item:
        if limit := page.extracted.limit:
            report_budget(self._crawler, request_of(page.response), limit)
        return page.item(depth)

    def inspect_links(self, page: FetchedPage, depth: int) -> tuple[Inspection, list[str]]:
        """Choose which new links to follow, and report those that are cut.

        Also return the links that are a shorter way to a known page. ``depth`` is the links'.
        """
        request, depths = request_of(page.response), self.state.depths
        tracks_depths = (self.options.depth or 0) >= MIN_AFFECTED_DEPTH
        seen = depths.links_at[depth] if tracks_depths else self.state.links
        links = page.unseen_links(seen)
        on_site = [url for url in links if self.covers(url)]
        new = [url for url in on_site if url not in depths] if tracks_depths else on_site
        found = self.state.traps.inspect(page, new, Trail(*request.meta.get(TRAIL, NO_TRAIL)))
        self._report(page, found)
        # A link that was cut here may be a real one on another page.
        left_out = set(new) - found.follow.keys()
        if is_at_depth_limit(self._crawler, request):
            return found, []
        page.remember((url for url in links if url not in left_out), seen)
        kept = (url for url in on_site if tracks_depths and url not in left_out)
        return found, [url for url in kept if (depths.record(url, depth) or 0) > depth]

    def _report(self, page: FetchedPage, found: Inspection) -> None:
        request = request_of(page.response)
        for url, kind in found.cut.items():
            report_cut(self._crawler, kind, page_address(url))
            if kind in LIMITS:
                report_budget(self._crawler, request, LIMITS[kind])
        if page.navigation.limit:
            report_budget(self._crawler, request, page.navigation.limit)
        if found.is_copy:
            report_cut(self._crawler, Cut.COPIES, page.address)
        if found.was_misjudged:
            report_budget(self._crawler, request, LIMITS[Cut.REPEATING_PATHS])

    def claim_item(self, request: Request) -> bool:
        """Return False if another redirect has led to this page. A frontier sees to that itself."""
        if self._is_on_frontier:
            return True
        fetched, depth = self.state.fetched, request.cb_kwargs.get("depth", 0)
        earlier = fetched.get(fingerprint := page_fingerprint(request))
        fetched[fingerprint] = depth if earlier is None else min(earlier, depth)
        return earlier is None

    def was_fetched(self, request: Request) -> bool:
        """A page that was fetched at a greater depth may still have links within the scope."""
        earlier = self.state.fetched.get(page_fingerprint(request)) if self.state.fetched else None
        return earlier is not None and earlier <= request.cb_kwargs["depth"]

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
