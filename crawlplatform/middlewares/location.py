"""Rewrites a redirect's Location as the URL that a browser would go to, for Scrapy to follow."""

import re
from urllib.parse import quote_from_bytes

from scrapy import Request
from scrapy.exceptions import DownloadFailedError
from scrapy.http import Response

from crawlplatform import request_state
from crawlplatform.extract.urls import resolve
from crawlplatform.http1.head import REDIRECTS

ASCII = bytes(range(128))
OTHER_SCHEME = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*://", re.IGNORECASE)


class LocationMiddleware:
    def process_response(self, request: Request, response: Response) -> Response:
        if response.status not in REDIRECTS:
            return response
        # An empty Location is no redirect, where Scrapy would request the same URL again.
        if not (given := list(filter(None, response.headers.pop("Location", ())))):
            return response
        location = quote_from_bytes(given[-1], safe=ASCII)
        url = resolve(location, request.url)
        if not (url or OTHER_SCHEME.match(location)):
            request_state.finish(request)  # no middleware sees an exception from process_response
            raise DownloadFailedError("the site redirects to something that is not a valid URL")
        response.headers["Location"] = url or location
        return response
