"""Tracks the processes of one Chromium and its driver, limits their memory, and kills them.

Each page runs in a renderer process of its own. DevTools cannot say which one, and does not count
all of a page's memory. So the renderer is killed from outside, and its page then reports a crash.
"""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import psutil
from scrapy.settings import BaseSettings

from crawlplatform.engines.browser.setup import BrowserError
from crawlplatform.exceptions import RequestLostError

MB = 2**20
SAMPLE_SECONDS = 0.1
MIN_BROWSER_BYTES = 512 * MB
CRASH_REPORT_SECONDS = 10  # a killed renderer's page reports its crash within this time


@dataclass(frozen=True)
class MemoryLimits:
    page: int
    all_pages: int
    browser: int
    """The limit for the driver and all of Chromium's processes but the renderers."""

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self | None:
        if (page := settings.getint("CRAWL_BROWSER_PAGE_MB", 512) * MB) <= 0:
            return None
        all_pages = page * max(2, settings.getint("CRAWL_BROWSER_PAGES")) // 2
        return cls(page, all_pages, max(all_pages, 2 * page, MIN_BROWSER_BYTES))

    def error_for_largest(self, pages: list[int]) -> Exception | None:
        """Given the bytes that each page uses, say why the largest must end, if it must."""
        if max(pages, default=0) > self.page:
            return RequestLostError(
                f"the page used over {self.page // MB}MB of memory in the browser "
                "(CRAWL_BROWSER_PAGE_MB)"
            )
        if sum(pages) > self.all_pages:  # with other neighbours, a retry may succeed
            return BrowserError(
                f"the page used {max(pages) // MB}MB of memory, the most of the open pages, which "
                f"together used over {self.all_pages // MB}MB (CRAWL_BROWSER_PAGE_MB)"
            )
        return None


class BrowserProcesses:
    """Create this just before the driver starts, and start no other driver until it has.

    The sampling runs in a thread, since a page can take a gigabyte while a callback holds the loop.
    """

    def __init__(self, limits: MemoryLimits | None) -> None:
        self.overuse = ""
        """Set once the processes other than the renderers have gone over their limit."""
        self.has_spare_memory = True
        self._limits = limits
        self._seen = set(psutil.pids())
        self._driver: psutil.Process | None = None
        self._members: set[psutil.Process] = set()
        self._killed: set[psutil.Process] = set()
        self._errors: deque[tuple[float, Exception]] = deque(maxlen=100)
        self._lock, self._ended = threading.Lock(), threading.Event()
        threading.Thread(target=self._sample_forever, name="browser-memory", daemon=True).start()

    def take_error(self) -> Exception | None:
        """Return why a renderer was just killed, if one was. Call this when a page has crashed."""
        while self._errors:
            killed_at, error = self._errors.popleft()
            if time.monotonic() - killed_at < CRASH_REPORT_SECONDS:
                return error
        return None

    def kill(self) -> None:
        with self._lock:
            if not self._ended.is_set():
                self._ended.set()
                self._refresh()
                self._kill(*self._members)

    def _sample_forever(self) -> None:
        while not self._ended.wait(SAMPLE_SECONDS):
            with self._lock:
                self._refresh()
                if self._limits:
                    self._enforce(self._limits)

    def _refresh(self) -> None:
        """Remember each new descendant, since a dead driver's cannot be found through it."""
        pids = set(psutil.pids())
        self._members = {each for each in self._members if each.pid in pids}
        self._killed &= self._members
        new, self._seen = pids - self._seen, pids
        for pid in sorted(new):
            with suppress(psutil.Error):
                self._adopt(psutil.Process(pid))

    def _adopt(self, process: psutil.Process) -> None:
        if self._driver:
            if not self._members.isdisjoint(process.parents()):
                self._members.add(process)
        elif process.parent() == psutil.Process():
            if "run-driver" in process.cmdline():
                self._driver = process
                self._members = {process, *process.children(recursive=True)}
            else:  # it may have forked, and not yet run its program
                self._seen.discard(process.pid)

    def _enforce(self, limits: MemoryLimits) -> None:
        used = {each: _private_bytes(each) for each in self._members - self._killed}
        pages = {each: size for each, size in used.items() if _is_renderer(each)}
        self.has_spare_memory = sum(pages.values()) < limits.all_pages // 2
        if sum(used.values()) - sum(pages.values()) > limits.browser:
            self.overuse = f"it uses over {limits.browser // MB}MB of memory"
            self._kill(*self._members)
            return
        while error := limits.error_for_largest(list(pages.values())):
            largest = max(pages, key=pages.__getitem__)
            del pages[largest]
            self._errors.append((time.monotonic(), error))
            self._kill(largest)

    def _kill(self, *processes: psutil.Process) -> None:
        self._killed.update(processes)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()  # psutil checks that the pid has not been reused


def _private_bytes(process: psutil.Process) -> int:
    """Leave out Chromium's own code, where the system reports it. PSS is too slow to sample."""
    with suppress(psutil.Error):
        memory = process.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0))
    return 0


def _is_renderer(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return "--type=renderer" in " ".join(process.cmdline())
    return False
