"""Marks where each request's state begins and ends. It is the outermost downloader middleware."""

from scrapy import Request
from scrapy.http import Response

from crawlplatform import request_overrides, request_state
from crawlplatform.context import Component
from crawlplatform.meta import OVERRIDES, SCREENSHOT_LINK


class RequestStateMiddleware(Component):
    def process_request(self, request: Request) -> None:
        request_state.begin(request)
        request.meta.pop(SCREENSHOT_LINK, None)  # inherited from its parent
        if OVERRIDES in request.meta and request not in self._context.permits.in_flight:
            request_overrides.restore(request)  # it was copied from a cancelled request

    def process_response(self, request: Request, response: Response) -> Response:
        request_state.finish(request)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        request_state.finish(request)
