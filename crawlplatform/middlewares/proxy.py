"""Sends a request through the proxy that came with its permit.

The login is on the request only while it is on the wire, so no spider, queue or log sees it.
"""

from typing import Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlplatform.throttle.permits import permits_of


class ProxyMiddleware:
    def __init__(self, crawler: Crawler) -> None:
        self._flights = permits_of(crawler).flights

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> None:
        if (flight := self._flights.get(request)) and flight.proxy:
            self._take_off(request)  # one from the environment's http_proxy
            request.meta["proxy"] = f"http://{flight.proxy.address}"
            if flight.proxy.login:
                request.headers["Proxy-Authorization"] = flight.proxy.authorization

    def process_response(self, request: Request, response: Response) -> Response:
        self._take_off(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        self._take_off(request)

    def _take_off(self, request: Request) -> None:
        if (flight := self._flights.get(request)) and flight.proxy:
            request.meta.pop("proxy", None)
            request.headers.pop("Proxy-Authorization", None)
