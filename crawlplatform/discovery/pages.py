"""A fetched page, as the ``site`` spider reads it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from scrapy import Request
from scrapy.http import Response
from w3lib.url import canonicalize_url, safe_url_string

from crawlplatform.discovery.parameters import address_of, page_address
from crawlplatform.extract.content_type import decode, encoding_of, is_html_body
from crawlplatform.extract.fields import Extracted, extract_fields
from crawlplatform.extract.navigation import Navigation, read_navigation, visible_content
from crawlplatform.extract.sitemap import Sitemap, read_sitemap
from crawlplatform.extract.title import title_of
from crawlplatform.extract.urls import resolve, without_fragment
from crawlplatform.large_pages.extension import result_for
from crawlplatform.links import LinkScopes, SeenLinks
from crawlplatform.responses import header

NAVIGATION_HEADERS = ("link", "refresh", "x-robots-tag")
CLOCK = r"\d:\d\d:\d\d(?:\.\d+)?"
CLOCK_IN_TEXT = re.compile(CLOCK)


class FetchedPage:
    """The costly parts are cached properties, so that another process can ``read_ahead``."""

    def __init__(
        self,
        response: Response,
        extract: Collection[str] = (),
        *,
        obey_nofollow: bool = False,
        obey_canonical: bool = False,
    ) -> None:
        self.response = response
        self.address = address_of(response.request or Request(response.url), response.url)
        self.content_type = header(response.headers, "Content-Type")
        self.is_html = is_html_body(self.content_type, response.body)
        self.html = response.body if self.is_html else b""
        self._extract = extract
        self._obey_nofollow, self._obey_canonical = obey_nofollow, obey_canonical
        vars(self).update(result_for(response) or ())

    def read_ahead(self, *, as_sitemap: bool) -> dict[str, Any]:
        """Return the values of the costly properties, by name."""
        names = ["_encoding", "title", "extracted", "navigation", "digest", "timeless_digest"]
        return {name: getattr(self, name) for name in names + ["sitemap"] * as_sitemap}

    def item(self, depth: int) -> dict[str, Any]:
        status, fields = self.response.status, self.extracted.fields
        return {"url": self.address, "status": status, "title": self.title, "depth": depth} | fields

    @cached_property
    def title(self) -> str | None:
        return title_of(decode(self.html, self._encoding))

    @cached_property
    def extracted(self) -> Extracted:
        return extract_fields(self._extract, self.response)

    @cached_property
    def sitemap(self) -> Sitemap | None:
        return read_sitemap(self.response.url, self.response.body)

    @cached_property
    def navigation(self) -> Navigation:
        headers = {name: header(self.response.headers, name) for name in NAVIGATION_HEADERS}
        url, obey = self.response.url, self._obey_nofollow
        return read_navigation(url, self.html, self._encoding, headers, obey_nofollow=obey)

    @cached_property
    def digest(self) -> int:
        return hash(self._content)

    @cached_property
    def timeless_digest(self) -> int:
        """The digest of the content without the time of day."""
        return hash(CLOCK_IN_TEXT.sub("", self._content))

    @cached_property
    def _content(self) -> str:
        """What a visitor sees. A product's variants may differ only in their metadata."""
        product = self.extracted.fields if "product" in self._extract else ""
        return f"{visible_content(self.html, self._encoding)}{product}"

    @cached_property
    def canonical_elsewhere(self) -> str:
        """The address of another page that this one names as canonical, if that is obeyed."""
        if not (self._obey_canonical and self.navigation.canonical):
            return ""
        address = page_address(safe_url_string(self.navigation.canonical), has_real_id=True)
        own = (self.address, page_address(self.response.url, has_real_id=True))
        return "" if canonicalize_url(address) in map(canonicalize_url, own) else address

    def resolve(self, href: str) -> str:
        return without_fragment(resolve(href, self.navigation.base, self._encoding))

    def unseen_links(self, seen: SeenLinks) -> list[str]:
        """Return the URLs that have not been passed to ``remember``.

        A known link is dropped by its raw text, which spares the cost of resolving it.
        """
        found: dict[tuple[str, ...], str] = {}
        hrefs = seen.without_known(self._scopes.origin, self.navigation.links)
        for key, href in self._scopes.keyed(hrefs):
            if key not in seen:
                if (url := self.resolve(href)) and (url_key := self._key_of(url)) not in seen:
                    found.setdefault(url_key, url)
                else:
                    seen.is_new(*key)
        return list(found.values())

    def remember(self, urls: Iterable[str], seen: SeenLinks) -> None:
        for url in urls:
            seen.is_new(*self._key_of(url))

    def _key_of(self, url: str) -> tuple[str, ...]:
        return self._scopes.origin, "", page_address(url, has_real_id=True)

    @cached_property
    def _encoding(self) -> str:
        return encoding_of(self.content_type, self.html) if self.html else "utf-8"

    @cached_property
    def _scopes(self) -> LinkScopes:
        return LinkScopes(self.response.url, self.navigation.base, self._encoding)
