"""Refuses a request that a public site has led to a private address."""

from scrapy import Request, signals
from scrapy.crawler import Crawler

from crawlplatform.context import Component


class AddressGuardMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        crawler.signals.connect(self._decide_trust, signals.request_scheduled)

    async def process_request(self, request: Request) -> None:
        await self._context.guard.check_request(request)

    def _decide_trust(self, request: Request) -> None:
        self._context.guard.trusts(request)
