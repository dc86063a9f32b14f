"""Keeps a crawl on its site, and within the default depth."""

from functools import lru_cache

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from crawlplatform.domains import domain_of

SITE = "site"  # a meta key: the domain to stay on
IS_TOO_DEEP = "too_deep"  # a meta key
TOO_DEEP = "it is beyond the default depth"


def is_on_site(site: str, url: str) -> bool:
    """``url`` is an absolute http or https URL. An empty ``site`` stands for any."""
    return site in ("", _site_of(url[: url.find("/", len("https://")) + 1] or url))


@lru_cache(maxsize=4096)
def _site_of(origin: str) -> str:
    return domain_of(origin)


class DefaultDepthMiddleware:
    """Drops a link that is too deep only once it has passed the duplicate filter and robots.txt.

    So the crawl counts as cut short only if it really lacks a page.
    """

    def process_request(self, request: Request) -> None:
        if request.meta.get(IS_TOO_DEEP):
            raise IgnoreRequest(TOO_DEEP)
