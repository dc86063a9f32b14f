"""Waits until a page has finished rendering, and takes its HTML and its screenshot."""

import asyncio
import time
from contextlib import suppress

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Page
from scrapy.http import HtmlResponse, Response

from crawlplatform.engines.browser.page_session import PageSession
from crawlplatform.extract.block_detection import PageProblem, detect_problem
from crawlplatform.meta import EXPECT
from crawlplatform.protocol import MAX_SCREENSHOT_BYTES

POLL_SECONDS = 0.05
QUIET_SECONDS = 0.3
# How long a quiet page with this problem may take, since a timer in it may still bring content.
EXTRA_WAIT_SECONDS: dict[PageProblem | None, float] = {
    PageProblem.NEEDS_JAVASCRIPT: 2.0,
    PageProblem.MISSING_CONTENT: 10.0,
    PageProblem.BLOCK_PAGE: 10.0,
}
MAX_SECONDS = 20.0  # for a page that never goes quiet


async def wait_until_rendered(session: PageSession) -> Response:
    """Time that the page's requests spend waiting for the domain's limit does not count."""
    spent = 0.0
    while True:
        await asyncio.sleep(POLL_SECONDS)
        spent += POLL_SECONDS * (session.throttle.waiting_since is None)
        quiet = 0 if session.is_busy else time.monotonic() - session.active_at
        if quiet < QUIET_SECONDS and spent < MAX_SECONDS:
            continue
        with suppress(PlaywrightError):  # the page has just begun to navigate
            body = await session.html()
            assert session.document is not None
            status, headers = session.document.status or 200, session.document.response_headers
            problem = await asyncio.to_thread(_detect_problem, session, status, body)
            if quiet >= EXTRA_WAIT_SECONDS.get(problem, 0) or spent >= MAX_SECONDS:
                empty = problem in (PageProblem.NEEDS_JAVASCRIPT, PageProblem.MISSING_CONTENT)
                session.missing.check_complete(looks_empty=empty)
                headers["Content-Type"] = "text/html; charset=utf-8"
                return await session.response_with(status, headers, body)
            await asyncio.sleep(QUIET_SECONDS)


def _detect_problem(session: PageSession, status: int, body: bytes) -> PageProblem | None:
    problem = detect_problem(status, body, rendered=True)
    if (expected := session.request.meta.get(EXPECT)) and problem is not PageProblem.BLOCK_PAGE:
        found = HtmlResponse(session.request.url, body=body, encoding="utf-8").css(expected)
        problem = PageProblem.MISSING_CONTENT if not found and status == 200 else None
    return problem


async def take_screenshot(page: Page) -> bytes:
    """Capture the whole page, or only its first screen if the whole is too large to store."""
    image = await page.screenshot(full_page=True)
    return image if len(image) <= MAX_SCREENSHOT_BYTES else await page.screenshot()
