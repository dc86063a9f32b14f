"""Follows a prompt refresh as a redirect, whether a <meta> or the Refresh header declares it.

Scrapy's own middleware ignores the header, replaces a page whose refresh is 99 s away, and fetches
a page that reloads itself until it gives up.
"""

from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.http import Response
from w3lib.url import safe_url_string

from crawlplatform.extract.content_type import is_html_body
from crawlplatform.extract.navigation import read_refresh
from crawlplatform.extract.urls import resolve, without_fragment
from crawlplatform.responses import header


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
        body = response.body if is_html_body(content_type, response.body) else b""
        declared = header(response.headers, "Refresh")
        refresh = read_refresh(response.url, body, content_type, declared)
        if not refresh or refresh.delay >= self.crawler.settings.getint("METAREFRESH_MAXDELAY"):
            return ""
        target = resolve(refresh.url)
        visits = [*request.meta.get("redirect_urls", ()), request.url]
        earlier = sum(_address(url) == _address(target) for url in visits) if target else 0
        # A page that sets a cookie and reloads at once is different the second time.
        allowed = refresh.delay <= 1 and "Set-Cookie" in response.headers
        return target if earlier <= allowed else ""


def _address(url: str) -> str:
    return safe_url_string(without_fragment(url))
