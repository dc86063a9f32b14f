"""One Chromium with its driver, from the first page that needs it until it dies or is closed."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy_playwright.handler import ScrapyPlaywrightDownloadHandler

from crawlplatform import scrapy_internals
from crawlplatform.engines.browser.executable import system_chromium
from crawlplatform.engines.browser.local_proxy import Gate
from crawlplatform.engines.browser.setup import NO_BROWSER, BrowserCrashError
from crawlplatform.engines.browser.subprocesses import allow_subprocesses
from crawlplatform.errors import describe
from crawlplatform.exceptions import RequestLostError

logger = logging.getLogger(__name__)

START_SECONDS = 60
PING_EVERY_SECONDS = 1
HUNG_SECONDS = 10
CLOSE_SECONDS = 5

FLAGS = [
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # A frame in a process of its own, or a shared worker, is out of sight of its page's session.
    "--disable-site-isolation-trials",
    "--disable-shared-workers",
]


class Chromium:
    def __init__(self, crawler: Crawler, gate: Gate, *, managed: bool) -> None:
        """Unless ``managed``, it serves a project's own use of scrapy-playwright."""
        self.death = ""
        self.route = gate.open_route()
        """For the contexts that do not have their own."""
        self._gate = gate
        self._handler: Any = ScrapyPlaywrightDownloadHandler(crawler)
        self._configure(self._handler.config, managed=managed)
        self._processes: list[psutil.Process] = []
        self._started = asyncio.ensure_future(self._start())
        self._watch = asyncio.ensure_future(self._keep_watch())

    async def ready(self) -> None:
        await asyncio.shield(self._started)

    async def download(self, request: Request) -> Response:
        response: Response = await self._handler.download_request(request)
        return response

    async def close_context(self, name: str) -> None:
        if wrapper := self._handler.context_wrappers.get(name):
            await self.attempt(wrapper.context.close())

    async def attempt(self, call: Any) -> None:
        """For tidying up, where a failure or a hang is the watch's to deal with."""
        with suppress(Exception):
            await asyncio.wait_for(call, CLOSE_SECONDS)

    async def check(self) -> None:
        """Raise BrowserCrashError if it has died or hangs."""
        try:
            if not self.death:
                await asyncio.wait_for(self._session.send("Browser.getVersion"), HUNG_SECONDS)
        except Exception as error:  # the driver's loss is a bare Exception
            self._kill("it hangs" if isinstance(error, TimeoutError) else "it has died")
        if self.death:
            raise BrowserCrashError(f"the browser was replaced, because {self.death}")

    async def close(self) -> None:
        self._watch.cancel()
        if not self.death:
            self.death = "it was closed"
            await self.attempt(self._handler.close())
        self._kill(self.death)

    def _configure(self, config: Any, *, managed: bool) -> None:
        options = config.launch_options = dict(config.launch_options)
        if not {"executable_path", "channel"} & options.keys() and (path := system_chromium()):
            options["executable_path"] = path
        options["args"] = [*options.get("args", ()), *FLAGS]
        options.setdefault("proxy", self._gate.settings_for(self.route))
        config.target_closed_max_retries = 0  # each try needs a permit
        config.restart_disconnected_browser = False
        config.use_threaded_loop = False  # as it would on Windows, out of reach of our own calls
        if managed:
            options.setdefault("ignore_default_args", ["--disable-popup-blocking"])
            config.startup_context_kwargs, config.navigation_timeout_ms = {}, 0
            config.max_pages_per_context = 1000
            scrapy_internals.lift_playwright_context_limit(self._handler)
        else:
            contexts = config.startup_context_kwargs.items()
            config.startup_context_kwargs = {name: self.guarded(each) for name, each in contexts}

    def guarded(self, context_options: dict[str, Any]) -> dict[str, Any]:
        """A context with a folder of its own is another Chromium, which takes no launch options."""
        launch = self._handler.config.launch_options if "user_data_dir" in context_options else {}
        return {"service_workers": "block", **launch, **context_options}

    async def _start(self) -> None:
        allow_subprocesses(asyncio.get_running_loop())
        before = set(psutil.Process().children())
        try:
            async with asyncio.timeout(START_SECONDS):
                await scrapy_internals.start_playwright_driver(self._handler)
                self._require_executable()
                await scrapy_internals.start_playwright_browser(self._handler)
                self._session = await self._handler.browser.new_browser_cdp_session()
        except Exception as error:
            self.death = f"it could not start ({describe(error)[:300]})"
            if isinstance(error, RequestLostError):
                raise
            raise BrowserCrashError(f"the browser failed: {self.death}") from None
        finally:
            self._note_processes(set(psutil.Process().children()) - before)
            if self.death:
                self._kill(self.death)

    def _require_executable(self) -> None:
        options = self._handler.config.launch_options
        own = self._handler.browser_provider.browser_type.executable_path
        if "channel" not in options and not Path(options.get("executable_path", own)).exists():
            raise RequestLostError(NO_BROWSER)

    def _note_processes(self, children: set[psutil.Process]) -> None:
        """Now, because a dead driver's children can no longer be found through it."""
        for child in children:
            with suppress(psutil.Error):
                if "run-driver" in child.cmdline():
                    self._processes += [child, *child.children(recursive=True)]

    async def _keep_watch(self) -> None:
        with suppress(BrowserCrashError, RequestLostError):
            await self.ready()
            while True:
                await asyncio.sleep(PING_EVERY_SECONDS)
                await self.check()

    def _kill(self, why: str) -> None:
        if not self.death:
            logger.warning("Replacing the browser, because %s.", why)
            self.death = why
        doomed, self._processes = set(self._processes), []
        for process in list(doomed):
            with suppress(psutil.Error):
                doomed.update(process.children(recursive=True))
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        self._gate.close_route(self.route)
