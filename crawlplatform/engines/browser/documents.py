"""Converts the main frame's document into a Scrapy response."""

from playwright.async_api import Page
from scrapy import Request
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes
from scrapy.settings import BaseSettings

from crawlplatform.engines.browser import identity


def is_rendered(status: int, headers: Headers) -> bool:
    """Whether to render it: HTML only, and no redirect or error that cannot be a bot challenge."""
    is_html = b"html" in (headers.get("Content-Type") or b"html").lower()
    is_download = b"attachment" in (headers.get("Content-Disposition") or b"").lower()
    is_empty = headers.get("Content-Length") == b"0"
    return is_html and not (is_download or is_empty) and status in (200, 202, 403, 404, 503)


def check_size(size: int, request: Request, settings: BaseSettings) -> None:
    limit = request.meta.get("download_maxsize", settings.getint("DOWNLOAD_MAXSIZE"))
    if 0 < limit < size:
        raise DownloadCancelledError(f"it is larger than DOWNLOAD_MAXSIZE, {limit}")


async def response_of(page: Page, url: str, status: int, headers: Headers, body: bytes) -> Response:
    for name in ("Content-Encoding", "Content-Length", "Set-Cookie"):
        headers.pop(name, None)
    if cookies := await identity.cookies_from(page, url):
        headers.setlist("Set-Cookie", cookies)
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    return kind(url, status=status, headers=headers, body=body)
