"""Obeys robots.txt, in place of Scrapy's own middleware."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.http import Response

from crawlplatform.context import Component


class RobotsTxtMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if self._context.robots is None:
            raise NotConfigured
        self._robots = self._context.robots

    async def process_request(self, request: Request) -> Response | None:
        return await self._robots.check(request)
