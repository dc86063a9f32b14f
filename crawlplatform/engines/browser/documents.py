"""Converts the main frame's document into a Scrapy response."""

import base64
from collections.abc import Callable
from contextlib import suppress

from playwright.async_api import CDPSession
from playwright.async_api import Error as PlaywrightError
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DownloadCancelledError
from scrapy.http import Headers, Response
from scrapy.responsetypes import responsetypes

from crawlplatform.download import failures
from crawlplatform.engines.browser import net_errors
from crawlplatform.engines.browser.intercepted_request import InterceptedRequest
from crawlplatform.engines.browser.setup import BrowserError

READ_BYTES = 2**20
# Gives the document's HTML, or only its length if that is over the limit.
HTML_UP_TO = """limit => {
    const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
    const html = doctype + (document.documentElement?.outerHTML ?? "");
    return limit && html.length > limit ? html.length : html;
}"""


def is_rendered(status: int, headers: Headers) -> bool:
    """Whether to render it: HTML only, and no redirect or error that cannot be a bot challenge."""
    is_html = b"html" in (headers.get("Content-Type") or b"html").lower()
    is_download = b"attachment" in (headers.get("Content-Disposition") or b"").lower()
    is_empty = headers.get("Content-Length") == b"0"
    return is_html and not (is_download or is_empty) and status in (200, 202, 403, 404, 503)


def check_size(size: int, request: Request, crawler: Crawler) -> None:
    if 0 < failures.max_size(request, crawler) < size:
        raise DownloadCancelledError(failures.too_large(request, crawler))


def stated_size(headers: Headers) -> int:
    length = headers.get("Content-Length") or b""
    return int(length) if length.isdigit() and len(length) < 19 else 0


async def read_body(
    cdp: CDPSession, paused: InterceptedRequest, check: Callable[[int], None]
) -> bytes:
    """Read a response in parts, and call ``check`` with the size so far after each."""
    request_id, headers = paused.event["requestId"], paused.response_headers
    stream = await cdp.send("Fetch.takeResponseBodyAsStream", {"requestId": request_id})
    body = bytearray()
    try:
        while True:
            part = await cdp.send("IO.read", {"handle": stream["stream"], "size": READ_BYTES})
            data = part["data"]
            body += base64.b64decode(data) if part["base64Encoded"] else data.encode()
            check(len(body))
            if part["eof"]:
                break
    finally:
        with suppress(PlaywrightError):  # until it is closed, it lasts as long as the page
            await cdp.send("IO.close", {"handle": stream["stream"]})
    # The stream ends in the same way after a failure, so only the stated length can show one.
    has_body = paused.method != "HEAD" and paused.status not in (204, 304)
    is_comparable = not any(name in headers for name in ("Content-Encoding", "Transfer-Encoding"))
    if has_body and is_comparable and len(body) < stated_size(headers):
        raise net_errors.failure_at(paused.url, failures.TRUNCATED_BODY)
    return bytes(body)


async def read_html(cdp: CDPSession, frame: str, limit: int, check: Callable[[int], None]) -> bytes:
    """Return the rendered document. If it is longer than ``limit``, ``check`` must raise.

    Playwright's ``Page.content`` would copy a document of any size through the driver. It also
    counts as a user's gesture, which lets the page open a popup.
    """
    world = await cdp.send("Page.createIsolatedWorld", {"frameId": frame, "worldName": "crawl"})
    call = {"expression": f"({HTML_UP_TO})({limit})", "contextId": world["executionContextId"]}
    html = (await cdp.send("Runtime.evaluate", call))["result"].get("value")
    if isinstance(html, int):
        check(html)
    if not isinstance(html, str):
        raise BrowserError("the page's HTML is too large for the browser to write out")
    return html.encode(errors="replace")


def response_of(
    url: str, status: int, headers: Headers, body: bytes, cookies: list[bytes]
) -> Response:
    for name in ("Content-Encoding", "Content-Length", "Set-Cookie"):
        headers.pop(name, None)
    if cookies:
        headers.setlist("Set-Cookie", cookies)
    kind = responsetypes.from_args(headers=headers, url=url, body=body)
    return kind(url, status=status, headers=headers, body=body)
