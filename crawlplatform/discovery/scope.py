"""Keeps a crawl on its site, and within the default depth."""

from functools import lru_cache

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from crawlplatform.domains import domain_of

SITE = "site"  # a meta key: the domain to stay on
OUT_OF_SCOPE = "out_of_scope"  # a meta key: one of these two reasons
TOO_DEEP = "it is beyond the default depth"
OFF_SITE = "it leads off the site"


def is_on_site(site: str, url: str) -> bool:
    """``url`` is an absolute http or https URL. An empty ``site`` stands for any."""
    return site in ("", _site_of(url[: url.find("/", len("https://")) + 1] or url))


@lru_cache(maxsize=4096)
def _site_of(origin: str) -> str:
    return domain_of(origin)


class ScopeMiddleware:
    """Sends a request that is out of scope to its errback, in place of the site.

    By then it has passed the duplicate filter and robots.txt. So a link that is too deep counts
    only if the crawl really lacks its page.
    """

    def process_request(self, request: Request) -> None:
        if reason := request.meta.get(OUT_OF_SCOPE):
            raise IgnoreRequest(reason)
