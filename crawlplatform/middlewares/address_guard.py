"""Refuses a request that a public site has led to a private address."""

from scrapy import Request

from crawlplatform.context import Component


class AddressGuardMiddleware(Component):
    async def process_request(self, request: Request) -> None:
        await self._context.guard.check_request(request)
