"""Follows a prompt refresh as a redirect, whether a <meta> or the Refresh header declares it.

Scrapy's own middleware ignores the header, replaces a page whose refresh is 99 s away, and fetches
a page that reloads itself until it gives up.
"""

import re
from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.http import Response
from w3lib.url import safe_url_string

from crawlplatform.extract.content_type import is_html_body
from crawlplatform.extract.navigation import read_refresh
from crawlplatform.extract.size import start_of
from crawlplatform.extract.urls import resolve, without_fragment
from crawlplatform.responses import header

DOWNLOAD = re.compile(
    r"\.(7z|apk|bz2|csv|deb|dmg|docx?|exe|t?gz|iso|jar|msi|rar|xlsx?|xz|zip)$", re.I
)


class RefreshMiddleware(RedirectMiddleware):
    enabled_setting = "METAREFRESH_ENABLED"

    def process_response(self, request: Request, response: Response, *_: Any) -> Request | Response:
        # An error page often refreshes to the home page, which would hide the error.
        if response.status // 100 != 2 or not (target := self._target(request, response)):
            return response
        redirect = response.replace(status=303, headers={**response.headers, "Location": target})
        result = super().process_response(request, redirect)
        return result if isinstance(result, Request) else response

    def _target(self, request: Request, response: Response) -> str:
        content_type = header(response.headers, "Content-Type")
        body = start_of(response.body) if is_html_body(content_type, response.body) else b""
        declared = header(response.headers, "Refresh")
        refresh = read_refresh(response.url, body, content_type, declared)
        if not refresh or refresh.delay >= self.crawler.settings.getint("METAREFRESH_MAXDELAY"):
            return ""
        target = resolve(refresh.url)
        return target if target and self.replaces(request, response, target, refresh.delay) else ""

    def replaces(self, request: Request, response: Response, target: str, delay: float) -> bool:
        """Whether the target takes the place of the page. A download or a reload does not."""
        visits = [*request.meta.get("redirect_urls", ()), request.url]
        address, path = safe_url_string(without_fragment(target)), _without_query(target)
        if DOWNLOAD.search(path) or sum(_without_query(url) == path for url in visits) > 1:
            return False
        # A page that sets a cookie and reloads at once is different the second time.
        sets_cookie = delay <= 1 and "Set-Cookie" in response.headers
        return sets_cookie or address not in map(without_fragment, visits)


def _without_query(url: str) -> str:
    return safe_url_string(without_fragment(url).partition("?")[0])
