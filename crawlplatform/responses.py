"""Reads the headers and the redirects of Scrapy's requests and responses."""

from scrapy import Request
from scrapy.http import Headers
from w3lib.url import canonicalize_url


def header(headers: Headers, name: str) -> str:
    """Return all of a header's values as one, as a browser joins them."""
    return b", ".join(headers.getlist(name)).decode(errors="replace")


def redirects_back(request: Request) -> bool:
    """Whether a redirect has led to a URL that is, to a duplicate filter, earlier in its chain."""
    passed = request.meta.get("redirect_urls", ())
    return bool(passed) and canonicalize_url(request.url) in map(canonicalize_url, passed)
