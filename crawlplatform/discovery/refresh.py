"""Keeps a page whose links a visitor has time to use before it refreshes."""

from scrapy import Request
from scrapy.http import Response

from crawlplatform.discovery.pages import FetchedPage
from crawlplatform.discovery.scope import is_on_site
from crawlplatform.domains import domain_of
from crawlplatform.extract.size import start_of
from crawlplatform.extract.urls import without_fragment
from crawlplatform.middlewares.refresh import RefreshMiddleware


class SiteRefreshMiddleware(RefreshMiddleware):
    """If the page is kept, the spider follows the refresh as one more of its links."""

    def replaces(self, request: Request, response: Response, target: str, delay: float) -> bool:
        if not super().replaces(request, response, target, delay):
            return False
        if not delay:
            return True
        page, site = (
            FetchedPage(response.replace(body=start_of(response.body))),
            domain_of(response.url),
        )
        links = set(map(page.resolve, page.navigation.links))
        others = links - {"", without_fragment(target), without_fragment(response.url)}
        return not any(is_on_site(site, url) for url in others)
