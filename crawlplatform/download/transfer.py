"""Runs around the download handler: completes certificate chains, and explains failures.

It is past every middleware, so a refused handshake costs neither a retry nor a second permit, and
the fetch of a certificate carries none of the headers that a project's middlewares add.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError, DownloadFailedError, ResponseDataLossError
from scrapy.http import Response

from crawlplatform.download import failures
from crawlplatform.download.trust import TrustStore, UntrustedCertificateError
from crawlplatform.guard.address_guard import AddressGuard

if TYPE_CHECKING:
    from crawlplatform.download.intermediates import Intermediates

Download = Callable[[Request], Awaitable[Response]]


class Transfer:
    def __init__(self, crawler: Crawler, guard: AddressGuard, store: TrustStore) -> None:
        self._crawler, self._guard, self._store = crawler, guard, store
        self._intermediates: Intermediates | None = None

    async def download(self, handler: Download, request: Request) -> Response:
        try:
            return await self._explained(handler, request)
        except DownloadFailedError as error:
            if not (refusal := failures.find_cause(error, UntrustedCertificateError)):
                raise
            try:
                await self._intermediates_through(handler).complete(refusal, request)
            except UntrustedCertificateError as verdict:
                error.args = (str(verdict),)
                raise error from error.__cause__
        return await self._explained(handler, request)

    async def _explained(self, handler: Download, request: Request) -> Response:
        """The error keeps its type, by which errbacks and RETRY_EXCEPTIONS know it."""
        try:
            return await handler(request)
        except (DownloadCancelledError, DownloadFailedError, ResponseDataLossError) as error:
            if message := failures.explain(error, request, self._crawler):
                error.args = (message,)
            raise

    def _intermediates_through(self, handler: Download) -> "Intermediates":
        from crawlplatform.download.intermediates import Intermediates  # few jobs need it

        async def download(request: Request) -> Response:
            await self._guard.check_request(request)
            return await self._explained(handler, request)

        self._intermediates = self._intermediates or Intermediates(self._store, download)
        return self._intermediates
