"""Decompresses a body in place of Scrapy's middleware, and notices one that is truncated.

Scrapy passes on whatever part of a compressed body it can read, as if that were all of it.
"""

import logging
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.retry import RetryMiddleware
from scrapy.exceptions import DownloadFailedError, IgnoreRequest, ResponseDataLossError
from scrapy.http import Response, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils.asyncio import run_in_thread
from scrapy.utils.python import binary_is_text

from crawlplatform import request_state
from crawlplatform.context import Component
from crawlplatform.download import failures
from crawlplatform.download.body_budget import HUGE_BYTES
from crawlplatform.http1 import TRUNCATED, MalformedReplyError, compression
from crawlplatform.http1.head import REDIRECTS
from crawlplatform.masking import mask_url

logger = logging.getLogger(__name__)

SNIFF_BYTES = 1024
MAX_QUICK_BYTES = 2**20  # of compressed data

END_OF_PAGE = re.compile(rb"</html>\s*\Z", re.IGNORECASE)
LOSS = (
    TRUNCATED,
    "dataloss",
)  # the second flag is Scrapy's, for a loss that the spider has allowed


class BodyMiddleware(Component):
    """A damaged body reaches the spider as under Scrapy, unless CRAWL_READ_LIKE_BROWSER is set."""

    async def process_response(self, request: Request, response: Response) -> Response | Request:
        try:
            if b"Content-Encoding" in response.headers and request.method != "HEAD":
                response = await self._decompressed(request, response)
            if TRUNCATED in response.flags:
                self._judge_truncated(request, response)
            return response
        except (DownloadFailedError, IgnoreRequest, ResponseDataLossError) as error:
            # No middleware sees an exception from process_response, so do their part here.
            if isinstance(error, ResponseDataLossError) and (retry := self._retry(request, error)):
                return retry
            request_state.finish(request)
            raise

    @cached_property
    def _replaces_scrapys(self) -> bool:
        """A project may have turned decompression off, or have a middleware of its own for it."""
        found = self._crawler.get_downloader_middleware(HttpCompressionMiddleware)
        return type(found) is HttpCompressionMiddleware

    @cached_property
    def _is_strict(self) -> bool:
        return self._crawler.settings.getbool("CRAWL_READ_LIKE_BROWSER")

    async def _decompressed(self, request: Request, response: Response) -> Response:
        codings = compression.codings_in(response.headers.getlist("Content-Encoding"))
        unknown = [each for each in codings if each not in compression.DECODERS]
        if not self._replaces_scrapys or (unknown and not self._is_strict):
            return response
        try:
            body, is_whole = await self._decompress(request, response.body, codings)
            if unknown and _is_html(response) and not binary_is_text(body[:SNIFF_BYTES]):
                raise MalformedReplyError(f"its Content-Encoding, {unknown[0][:40]!r}, is unknown")
        except compression.TooLargeError:
            message = failures.too_large(request, self._crawler, "the decompressed response")
            logger.warning("Dropped %s: %s", mask_url(request.url), message)
            raise IgnoreRequest(message) from None
        except MalformedReplyError as error:
            if self._is_strict:
                raise DownloadFailedError(failures.unreadable(error)) from None
            return response.replace(flags=[*response.flags, TRUNCATED])  # Scrapy may read a part
        if not (is_whole or TRUNCATED in response.flags):
            response.flags.append(TRUNCATED)
        return self._with_body(request, response, body)

    async def _decompress(
        self, request: Request, body: bytes, codings: list[str]
    ) -> tuple[bytes, bool]:
        """A body that may be huge waits for room, and is then decompressed in a thread."""
        limit, budget = failures.max_size(request, self._crawler), self._context.bodies
        if not budget.applies_to(request) or 0 < limit <= HUGE_BYTES:
            return compression.decompress(body, codings, limit)
        if len(body) <= MAX_QUICK_BYTES:
            with suppress(compression.TooLargeError):
                return compression.decompress(body, codings, HUGE_BYTES)
        await budget.wait(request, None)
        whole = await run_in_thread(compression.decompress, body, codings, limit)
        await budget.wait(request, len(whole[0]))  # gives back the rest of its share
        return whole

    def _with_body(self, request: Request, response: Response, body: bytes) -> Response:
        """Keep the stats, the warning and the class of response that Scrapy's middleware gives."""
        self._crawler.stats.inc_value("httpcompression/response_bytes", len(body))
        self._crawler.stats.inc_value("httpcompression/response_count")
        default = self._crawler.settings.getint("DOWNLOAD_WARNSIZE")
        if len(response.body) < request.meta.get("download_warnsize", default) <= len(body):
            logger.warning("%s decompresses to over DOWNLOAD_WARNSIZE", mask_url(request.url))
        del response.headers["Content-Encoding"]
        recording = self._context.recordings.get(request)
        if recording and recording.site_body is response.body:
            recording.site_body = body
        kind = responsetypes.from_args(headers=response.headers, url=response.url, body=body)
        options: dict[str, Any] = {"encoding": None} if issubclass(kind, TextResponse) else {}
        return response.replace(cls=kind, body=body, **options)

    def _judge_truncated(self, request: Request, response: Response) -> None:
        """Warn or raise, unless nothing is lost or the spider has allowed for a loss."""
        default = self._crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
        wants_whole = request.meta.get("download_fail_on_dataloss", default)
        is_harmless = response.status in REDIRECTS or END_OF_PAGE.search(response.body[-1024:])
        if is_harmless or "download_stopped" in response.flags:
            response.flags.remove(TRUNCATED)
        elif not wants_whole:
            response.flags[:] = [*(each for each in response.flags if each not in LOSS), "dataloss"]
        elif self._is_strict:
            raise ResponseDataLossError(failures.TRUNCATED_BODY)
        else:
            logger.warning("The body of %s is truncated", mask_url(request.url))

    def _retry(self, request: Request, error: Exception) -> Request | None:
        retries = self._crawler.get_downloader_middleware(RetryMiddleware)
        result = retries.process_exception(request, error) if retries else None
        return result if isinstance(result, Request) else None


def _is_html(response: Response) -> bool:
    return b"html" in (response.headers.get("Content-Type") or b"").lower()
