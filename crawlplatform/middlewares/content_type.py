"""Gives a response the class ``HtmlResponse`` whenever a browser would show it as a page.

Scrapy does not for ``text/html, text/html``, among others. Block pages, and pages that need
JavaScript, are detected only in that class.
"""

from scrapy import Request
from scrapy.http import HtmlResponse, Response

from crawlplatform.context import Component
from crawlplatform.engines.selection import engine_of
from crawlplatform.extract.content_type import is_html_body
from crawlplatform.responses import header
from crawlplatform.rules.fetch_methods import BROWSER, HTTP


class ContentTypeMiddleware(Component):
    def process_response(self, request: Request, response: Response) -> Response:
        if not isinstance(response, HtmlResponse):
            if is_html_body(header(response.headers, "Content-Type"), response.body):
                parts = {name: getattr(response, name) for name in Response.attributes}
                return HtmlResponse(**parts)
        elif response.flags and engine_of(response, self._crawler.settings) not in (HTTP, BROWSER):
            # A project's engine may have encoded the page again, and set no header to say so.
            response.headers["Content-Type"] = f"text/html; charset={response.encoding}"
        return response
