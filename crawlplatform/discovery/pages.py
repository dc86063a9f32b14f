"""A fetched page, as the ``site`` spider reads it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from scrapy.http import Response
from w3lib.url import canonicalize_url, safe_url_string

from crawlplatform.discovery.parameters import page_address
from crawlplatform.extract.content_type import decode, encoding_of, is_html_body
from crawlplatform.extract.fields import extracted_fields
from crawlplatform.extract.navigation import Navigation, content_digest, read_navigation
from crawlplatform.extract.title import title_of
from crawlplatform.extract.urls import resolve, without_fragment
from crawlplatform.links import LinkScopes, SeenLinks
from crawlplatform.responses import header

NAVIGATION_HEADERS = ("link", "refresh", "x-robots-tag")


class FetchedPage:
    def __init__(self, response: Response, extract: str, *, obey_nofollow: bool) -> None:
        self.response, self.address = response, page_address(response.url)
        self.content_type = header(response.headers, "Content-Type")
        self.is_html = is_html_body(self.content_type, response.body)
        self._html = response.body if self.is_html else b""
        self._encoding = encoding_of(self.content_type, self._html) if self._html else "utf-8"
        self._extract, self._obey_nofollow = extract, obey_nofollow

    def item(self, depth: int) -> dict[str, Any]:
        title = title_of(decode(self._html, self._encoding))
        status = self.response.status
        return {"url": self.address, "status": status, "title": title, "depth": depth} | self.fields

    @cached_property
    def fields(self) -> dict[str, Any]:
        return extracted_fields(self._extract, self.response)

    @cached_property
    def navigation(self) -> Navigation:
        headers = {name: header(self.response.headers, name) for name in NAVIGATION_HEADERS}
        url, obey = self.response.url, self._obey_nofollow
        return read_navigation(url, self._html, self._encoding, headers, obey_nofollow=obey)

    @cached_property
    def content_digest(self) -> int:
        """A product's variants may look the same, and differ only in their metadata."""
        product = self.fields if self._extract == "product" else {}
        return hash((content_digest(self._html, self._encoding), *product.values()))

    @cached_property
    def other_canonical(self) -> str:
        """The address of the page that this one names as its original, unless that is itself."""
        named = self.navigation.canonical and safe_url_string(self.navigation.canonical)
        address = page_address(named)
        return address if canonicalize_url(address) != canonicalize_url(self.address) else ""

    def resolve(self, href: str) -> str:
        return without_fragment(resolve(href, self.navigation.base, self._encoding))

    def unseen_links(self, seen: SeenLinks) -> list[str]:
        """Return the URLs that have not been passed to ``remember``.

        A known link is dropped by its raw text, which spares the cost of resolving it.
        """
        found: dict[str, str] = {}
        for key, href in self._scopes.keyed(self.navigation.links):
            if key not in seen:
                url = self.resolve(href)
                if url and (self._scopes.origin, "", address := page_address(url)) not in seen:
                    found.setdefault(address, url)
                else:
                    seen.is_new(*key)
        return list(found.values())

    def remember(self, urls: Iterable[str], seen: SeenLinks) -> None:
        for url in urls:
            seen.is_new(self._scopes.origin, "", page_address(url))

    @cached_property
    def _scopes(self) -> LinkScopes:
        return LinkScopes(self.response.url, self.navigation.base, self._encoding)
