"""Chooses each request's engine and proxy tier, and escalates after an unusable response."""

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlplatform.context import Component
from crawlplatform.engines.escalation import Escalation
from crawlplatform.request_state import restore_filtering


class EscalationMiddleware(Component):
    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        self._escalation = Escalation(self._context)

    async def process_request(self, request: Request) -> None:
        restore_filtering(request)
        await self._escalation.choose_method(request)

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        return await self._escalation.check_response(request, response)

    def process_exception(self, request: Request, exception: Exception) -> Request | None:
        return self._escalation.check_failure(request, exception)
