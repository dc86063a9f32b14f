"""Ends a page whose script never pauses, or that repeats something without end.

Script time is CPU time, so that a busy machine does not make a harmless page fail.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from playwright.async_api import CDPSession
from scrapy.settings import BaseSettings

from crawlplatform.exceptions import RequestLostError

PING_EVERY_SECONDS = 1
MAX_COUNTS = {"dialogs": 100, "page loads": 20, "requests": 10_000}
MAX_CALLS = 1000
# Each of these calls sends events through the driver, which all pages share. A loop makes them
# faster than the driver can read them, so they must be stopped inside the page.
LIMIT_CALLS = f"""{{
    const limit = (owner, names, instead) => {{
        let left = {MAX_CALLS};
        const apply = (...call) => left-- > 0 ? Reflect.apply(...call) : instead?.();
        for (const name of names)
            if (typeof owner[name] == "function") owner[name] = new Proxy(owner[name], {{apply}});
    }};
    limit(console, Object.keys(console));
    limit(window, ["fetch"], () => new Promise(() => {{}}));
    limit(XMLHttpRequest.prototype, ["send"]);
    limit(Navigator.prototype, ["sendBeacon"], () => false);
    limit(WebSocket.prototype, ["send"]);
}}"""


class PageLimits:
    def __init__(self, settings: BaseSettings, end_page: Callable[[Exception], None]) -> None:
        self.busy_seconds = 0.0
        """The CPU time that the page has used since it last responded."""
        self._max_busy_seconds = settings.getfloat("CRAWL_BROWSER_SCRIPT_SECONDS", 10)
        self._end_page = end_page
        self._counts: Counter[str] = Counter()
        self._watching: asyncio.Future[None] | None = None

    async def start(self, cdp: CDPSession) -> None:
        cdp.on("Page.javascriptDialogOpening", lambda _: self.count("dialogs"))
        cdp.on("Network.requestWillBeSent", lambda _: self.count("requests"))
        await asyncio.gather(cdp.send("Page.enable"), cdp.send("Performance.enable"))
        self._watching = asyncio.ensure_future(self._watch(cdp))

    def stop(self) -> None:
        if self._watching:
            self._watching.cancel()

    def count(self, what: str) -> None:
        self._counts[what] += 1
        if self._counts[what] > MAX_COUNTS[what]:
            self._end_page(RequestLostError(f"over {MAX_COUNTS[what]:,} {what} from one page"))

    async def _watch(self, cdp: CDPSession) -> None:
        """Chromium interrupts a script to report its metrics, but makes an evaluation wait."""
        while not 0 < self._max_busy_seconds < self.busy_seconds:
            await asyncio.sleep(PING_EVERY_SECONDS)
            with suppress(Exception):  # the page is navigating, or the session is about to end
                await self._ping(cdp)
        self._end_page(
            RequestLostError(
                f"the page's script ran for over {self._max_busy_seconds:g} CPU seconds without a "
                "pause (CRAWL_BROWSER_SCRIPT_SECONDS)"
            )
        )

    async def _ping(self, cdp: CDPSession) -> None:
        began = await _cpu_seconds(cdp)
        reply = asyncio.ensure_future(cdp.send("Runtime.evaluate", {"expression": "0"}))
        try:
            while not 0 < self._max_busy_seconds < self.busy_seconds:
                await asyncio.wait([reply], timeout=PING_EVERY_SECONDS)
                used = 0 if reply.done() else await _cpu_seconds(cdp) - began
                if reply.done():
                    self.busy_seconds = 0
                    return
                self.busy_seconds = used
        finally:
            reply.cancel()
            await asyncio.gather(reply, return_exceptions=True)


async def _cpu_seconds(cdp: CDPSession) -> float:
    metrics = (await cdp.send("Performance.getMetrics"))["metrics"]
    return float({each["name"]: each["value"] for each in metrics}["ThreadTime"])
