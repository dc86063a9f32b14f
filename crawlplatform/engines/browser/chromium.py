"""One Chromium and its Playwright driver, from the first page until it crashes or is closed."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

from crawlplatform import scrapy_internals
from crawlplatform.engines.browser import flags
from crawlplatform.engines.browser.executable import system_chromium
from crawlplatform.engines.browser.local_proxy import BrowserProxy
from crawlplatform.engines.browser.processes import BrowserProcesses, MemoryLimits
from crawlplatform.engines.browser.setup import NO_BROWSER, BrowserCrashError
from crawlplatform.engines.browser.subprocesses import allow_subprocesses
from crawlplatform.errors import describe
from crawlplatform.exceptions import RequestLostError

logger = logging.getLogger(__name__)

START_SECONDS = 60
PING_EVERY_SECONDS = 1
HUNG_SECONDS = 10
CLOSE_SECONDS = 5
MAX_PAGES = 200  # the driver's memory grows with the pages that it has served


class Chromium:
    def __init__(self, crawler: Crawler, proxy: BrowserProxy, *, managed: bool) -> None:
        """If ``managed`` is false, this browser serves the project's own Playwright requests."""
        self.closed_because = ""
        self.was_overloaded = False
        """Whether it was replaced for a hang or for its memory, which a page can cause."""
        self.pages = self.open_pages = 0
        """The managed pages that it has been given, and those of them that have not ended."""
        self.route = proxy.open_route()  # for contexts that have no route of their own
        self._proxy = proxy
        self._handler: Any = ScrapyPlaywrightDownloadHandler(crawler)
        self._configure(self._handler.config, managed=managed)
        limits = MemoryLimits.from_settings(crawler.settings) if managed else None
        self.processes = BrowserProcesses(limits)
        self._started = asyncio.ensure_future(self._start())
        self._watchdog = asyncio.ensure_future(self._ping_forever())

    @property
    def is_retired(self) -> bool:
        return self.pages >= MAX_PAGES

    async def ready(self) -> None:
        await asyncio.shield(self._started)

    async def download(self, request: Request) -> Response:
        response: Response = await self._handler.download_request(request)
        return response

    async def close_context(self, name: str) -> None:
        if wrapper := self._handler.context_wrappers.get(name):
            await self.best_effort(wrapper.context.close())

    async def best_effort(self, call: Any) -> None:
        """Await a cleanup call, ignoring a failure or a hang. The watchdog handles those."""
        with suppress(Exception):
            await asyncio.wait_for(call, CLOSE_SECONDS)

    async def check(self) -> None:
        """Raise BrowserCrashError if the browser has crashed or does not respond."""
        if not self.closed_because:
            try:
                await wait_while_running(self._cdp.send("Browser.getVersion"), HUNG_SECONDS)
            except TimeoutError:
                self._kill("it hangs", overloaded=True)
            except Exception:  # a lost driver raises a bare Exception
                overuse = self.processes.overuse
                self._kill(overuse or "it has died", overloaded=bool(overuse))
        if self.closed_because:
            raise BrowserCrashError(f"the browser was replaced, because {self.closed_because}")

    async def close(self) -> None:
        self._watchdog.cancel()
        self._started.cancel()
        try:
            if not self.closed_because:
                self.closed_because = "it was closed"
                await self.best_effort(self._handler.close())
        finally:  # a retired browser is closed by its last page, which may be cancelled
            self._kill(self.closed_because)

    def _configure(self, config: Any, *, managed: bool) -> None:
        options = config.launch_options = dict(config.launch_options)
        if not {"executable_path", "channel"} & options.keys() and (path := system_chromium()):
            options["executable_path"] = path
        bridge_flags = [self._proxy.bridge.chromium_flag] if self._proxy.bridge else []
        options["args"] = [*bridge_flags, *options.get("args", ()), *flags.FLAGS]
        options.setdefault("proxy", self._proxy.settings_for(self.route))
        config.target_closed_max_retries = 0  # each try needs a permit
        config.restart_disconnected_browser = False
        config.use_threaded_loop = False  # on Windows it would use a loop that we cannot reach
        if managed:
            options["args"].append(flags.disable_features_flag(options["args"]))
            options.setdefault("ignore_default_args", flags.UNWANTED_DEFAULTS)
            config.startup_context_kwargs, config.navigation_timeout_ms = {}, 0
            config.max_pages_per_context = 1000
            scrapy_internals.lift_playwright_context_limit(self._handler)
        else:
            contexts = config.startup_context_kwargs.items()
            config.startup_context_kwargs = {
                name: self.context_options_for(each) for name, each in contexts
            }

    def context_options_for(self, context_options: dict[str, Any]) -> dict[str, Any]:
        """A context with ``user_data_dir`` starts its own Chromium, so add the launch options."""
        launch = self._handler.config.launch_options if "user_data_dir" in context_options else {}
        return {"service_workers": "block", **launch, **context_options}

    async def _start(self) -> None:
        allow_subprocesses(asyncio.get_running_loop())
        try:
            await wait_while_running(self._launch(), START_SECONDS)
        except RequestLostError:
            self.closed_because = "it is not installed"
            self._kill(self.closed_because)
            raise
        except Exception as error:
            self._kill(f"it could not start ({describe(error)[:300]})")
            raise BrowserCrashError(f"the browser failed: {self.closed_because}") from None

    async def _launch(self) -> None:
        await scrapy_internals.start_playwright_driver(self._handler)
        self._require_executable()
        await scrapy_internals.start_playwright_browser(self._handler)
        self._cdp = await self._handler.browser.new_browser_cdp_session()

    def _require_executable(self) -> None:
        options = self._handler.config.launch_options
        bundled = self._handler.browser_provider.browser_type.executable_path
        if "channel" not in options and not Path(options.get("executable_path", bundled)).exists():
            raise RequestLostError(NO_BROWSER)

    async def _ping_forever(self) -> None:
        with suppress(BrowserCrashError, RequestLostError):
            await self.ready()
            while True:
                await asyncio.sleep(PING_EVERY_SECONDS)
                await self.check()

    def _kill(self, why: str, *, overloaded: bool = False) -> None:
        if not self.closed_because:
            logger.warning("Replacing the browser, because %s.", why)
            self.closed_because, self.was_overloaded = why, overloaded
        self.processes.kill()
        self._proxy.close_route(self.route)


async def wait_while_running(call: Awaitable[object], seconds: int) -> None:
    """Like ``asyncio.wait_for``, but a pause of this process or its loop counts as one second."""
    task = asyncio.ensure_future(call)
    try:
        for _ in range(seconds):
            await asyncio.wait([task], timeout=1)
            if task.done():
                task.result()
                return
        raise TimeoutError
    finally:
        task.cancel()
