"""Waits until a page has shown what it has, and takes its HTML and its picture."""

import asyncio
import time
from contextlib import suppress

from playwright.async_api import Error as PlaywrightError
from playwright.async_api import Page
from scrapy.http import HtmlResponse, Response

from crawlplatform.engines.browser.documents import response_of
from crawlplatform.engines.browser.page_session import Visit
from crawlplatform.extract.block_detection import Symptom, symptom_of
from crawlplatform.meta import EXPECT
from crawlplatform.protocol import MAX_SCREENSHOT_BYTES

POLL_SECONDS = 0.05
QUIET_SECONDS = 0.3
# For a page that is quiet while a timer in it may yet bring more, and for one that is never quiet.
PATIENCE_SECONDS: dict[Symptom | None, float] = {
    Symptom.SHELL: 2.0,
    Symptom.MISS: 10.0,
    Symptom.WALL: 10.0,
}
LONGEST_SECONDS = 20.0


async def settled(page: Page, visit: Visit) -> Response:
    """Time that its requests spend waiting for the domain's limit does not count."""
    spent = 0.0
    while True:
        await asyncio.sleep(POLL_SECONDS)
        spent += POLL_SECONDS * (visit.escort.waiting_since is None)
        quiet = 0 if visit.is_busy else time.monotonic() - visit.moved_at
        if quiet < QUIET_SECONDS and spent < LONGEST_SECONDS:
            continue
        with suppress(PlaywrightError):  # it has just begun to navigate
            body = (await page.content()).encode(errors="replace")
            assert visit.document is not None
            status, headers = visit.document.status or 200, visit.document.response_headers
            symptom = _symptom(visit, status, body)
            if quiet >= PATIENCE_SECONDS.get(symptom, 0) or spent >= LONGEST_SECONDS:
                visit.gaps.judge(looks_empty=symptom in (Symptom.SHELL, Symptom.MISS))
                headers["Content-Type"] = "text/html; charset=utf-8"
                return await response_of(page, visit.request.url, status, headers, body)
            await asyncio.sleep(QUIET_SECONDS)


def _symptom(visit: Visit, status: int, body: bytes) -> Symptom | None:
    symptom = symptom_of(status, body, rendered=True)
    if (expected := visit.request.meta.get(EXPECT)) and symptom is not Symptom.WALL:
        found = HtmlResponse(visit.request.url, body=body, encoding="utf-8").css(expected)
        symptom = Symptom.MISS if not found and status == 200 else None
    return symptom


async def photograph(page: Page) -> bytes:
    """The whole page, or its first screen if that is too large to keep."""
    picture = await page.screenshot(full_page=True)
    return picture if len(picture) <= MAX_SCREENSHOT_BYTES else await page.screenshot()
