"""With the option ``canonical``, leaves out a page that names another page as its original.

Sites often name a URL that is gone, or that leads back. So the item is held until that URL has
proved to be a page that stands for itself.
"""

from collections.abc import Iterator

from scrapy import Request
from scrapy.http import Response
from twisted.python.failure import Failure

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.reporting import report_cut
from crawlplatform.discovery.scope import SITE
from crawlplatform.meta import OPTIONAL, Cut
from crawlplatform.spiders.site.crawl import Item, SiteCallbacks, SiteCrawl, request_of


class CanonicalCallbacks(SiteCallbacks):
    def item_if_canonical(
        self, crawl: SiteCrawl, page: FetchedPage, item: Item
    ) -> Iterator[Item | Request]:
        if not (original := page.canonical_elsewhere) and crawl.options.canonical:
            crawl.state.canonical_pages.is_new(page.address)
        if not (original and crawl.covers(original)):
            yield item
        elif (original,) in crawl.state.canonical_pages:
            report_cut(self.crawler, Cut.NOT_CANONICAL, page.address)
        else:
            yield Request(
                original,
                self.parse_canonical,
                errback=self.canonical_failed,
                cb_kwargs={"item": item},
                meta={SITE: crawl.site, OPTIONAL: True, "dont_redirect": True},
                priority=-item["depth"],
                dont_filter=True,
            )

    def parse_canonical(self, response: Response, item: Item) -> Iterator[Item | Request]:
        crawl = self.crawl_of(response)
        page = crawl.read(response)
        if page.is_html and not (page.canonical_elsewhere or page.navigation.refreshes):
            crawl.state.canonical_pages.is_new(page.address)
            report_cut(self.crawler, Cut.NOT_CANONICAL, item["url"])
            yield from crawl.request_page(response.url, item["depth"], {})
        else:
            yield item

    def canonical_failed(self, failure: Failure) -> Iterator[Item]:
        yield request_of(failure).cb_kwargs["item"]
