"""Requests a page's links. One that is named like a file is followed only if it may be a page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from scrapy import Request
from scrapy.http import Response
from twisted.python.failure import Failure

from crawlplatform.discovery.file_links import (
    CHECKED_EXTENSIONS,
    PAGES_ONLY,
    SAMPLED_EXTENSIONS,
    extension_of,
    group_of,
)
from crawlplatform.discovery.parameters import HAS_REAL_ID, with_real_ids, without_tracking
from crawlplatform.discovery.reporting import is_refusal, report_cut, report_lost
from crawlplatform.discovery.scope import OFF_SITE, SITE
from crawlplatform.discovery.traps import NO_TRAIL, TRAIL, Trail
from crawlplatform.masking import LOGIN
from crawlplatform.meta import ARCHIVE, ENGINE, OPTIONAL, Cut
from crawlplatform.protocol import NOT_ARCHIVED
from crawlplatform.spiders.site.crawl import SiteCallbacks, SiteCrawl, request_of

MAX_WAITING_LINKS = 1000  # in one sample's request
SAMPLE_META = {
    PAGES_ONLY: True,
    OPTIONAL: True,
    ARCHIVE: False,
    ENGINE: "http",
    "handle_httpstatus_list": [401, 403],  # a file for members only is not a block
}


class LinkCallbacks(SiteCallbacks):
    def follow(self, crawl: SiteCrawl, links: Mapping[str, Trail], depth: int) -> Iterator[Request]:
        groups, real_ids = defaultdict(list), with_real_ids(links)
        for link, trail in links.items():
            url = LOGIN.sub("", link, 1)  # Scrapy cannot send a URL that has one
            if (extension := extension_of(url)) in SAMPLED_EXTENSIONS:
                groups[group_of(url)].append(url)
                continue
            meta: dict[str, Any] = {PAGES_ONLY: True} if extension in CHECKED_EXTENSIONS else {}
            if link in real_ids:
                meta[HAS_REAL_ID] = True
            if trail != NO_TRAIL:
                meta[TRAIL] = list(trail)
            yield from crawl.request_page(url, depth, meta)
        for urls in groups.values():
            for first in range(0, len(urls), MAX_WAITING_LINKS):
                yield from self._follow_group(crawl, urls[first : first + MAX_WAITING_LINKS], depth)

    def follow_again(self, crawl: SiteCrawl, urls: list[str], depth: int) -> Iterator[Request]:
        """Fetch known pages again for their links, which are less deep than it seemed."""
        for url in urls:
            if extension_of(url) not in SAMPLED_EXTENSIONS:
                yield Request(
                    without_tracking(url),
                    self.parse_links,
                    errback=self.links_failed,
                    cb_kwargs={"depth": depth},
                    meta={SITE: crawl.site, PAGES_ONLY: True, OPTIONAL: True},
                    priority=-depth,
                    dont_filter=True,
                )

    def parse_links(self, response: Response, depth: int) -> Iterator[Request]:
        crawl = self.crawl_of(response)
        found, shorter_ways = crawl.inspect_links(crawl.read(response), depth + 1)
        yield from self.follow(crawl, found.follow, depth + 1)
        yield from self.follow_again(crawl, shorter_ways, depth + 1)

    def links_failed(self, failure: Failure) -> None:
        if not is_refusal(failure.value):
            cause = f"its links could not be read again ({failure.value})"
            report_lost(self.crawler, request_of(failure), cause)

    def parse_sample(self, response: Response, urls: list[str], depth: int) -> Iterator[Request]:
        crawl = self.crawl_of(response)
        is_page = response.status < 300 and crawl.read(response).is_html
        crawl.state.files.record(urls[0], is_page=is_page)
        return self._follow_group(
            crawl, urls if is_page else urls[:0:-1], depth
        )  # from the far end

    def sample_failed(self, failure: Failure) -> Iterator[Request]:
        crawl, arguments = self.crawl_of(failure), request_of(failure).cb_kwargs
        (first, *others), depth = arguments["urls"], arguments["depth"]
        if str(failure.value) == OFF_SITE:
            crawl.state.files.record(first, is_page=False)
        elif not (is_refusal(failure.value) or str(failure.value) == NOT_ARCHIVED):
            # It may be a page, so the job must list it if it fails again.
            yield from crawl.request_page(first, depth, {PAGES_ONLY: True})
        yield from self._follow_group(crawl, others, depth)

    def _follow_group(self, crawl: SiteCrawl, urls: list[str], depth: int) -> Iterator[Request]:
        """Until the group's kind is known, its links wait in a request for the first of them."""
        if not urls:
            return
        if crawl.state.files.has_pages(group := group_of(urls[0])):
            for url in urls:
                yield from crawl.request_page(url, depth, {PAGES_ONLY: True})
        elif crawl.state.files.has_only_files(group):
            report_cut(self.crawler, Cut.FILES, urls[0], len(urls))
        else:
            yield Request(
                urls[0],
                self.parse_sample,
                errback=self.sample_failed,
                cb_kwargs={"urls": urls, "depth": depth},
                meta={SITE: crawl.site, **SAMPLE_META},
                priority=1,  # the sooner it is known, the fewer samples other pages ask for
                dont_filter=True,
            )
