"""Tells the scheduler that the attempt is alive, and whether it is getting anywhere."""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

import psutil
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from crawlplatform.attempt.scheduler_client import Link
from crawlplatform.cluster.commons import Commons
from crawlplatform.errors import CrawlError
from crawlplatform.protocol import Heartbeat, Launch
from crawlplatform.throttle.waiting import lobby_of

logger = logging.getLogger(__name__)

# A request that fails counts too, when it or the next one asks for its permit.
STEPS = (signals.response_received, signals.item_scraped, signals.item_dropped)


class Pulse:
    """A count of the crawl's steps. Only the reactor moves it, so it stops when that hangs."""

    def __init__(self, commons: Commons) -> None:
        self.commons = commons
        self.outage: Callable[[], str] = str
        """Why the archive cannot be written, if it cannot."""
        self._steps = 1  # to the scheduler, 0 means that the process is still loading
        self._waiting = ""
        self._ignores_robots = False

    def follow(self, crawler: Crawler) -> None:
        self._crawler = crawler
        for step in STEPS:
            crawler.signals.connect(self.step, step)
        crawler.signals.connect(self._opened, signals.spider_opened)

    def heartbeat(self) -> Heartbeat:
        outage = self.outage()
        return Heartbeat(
            progress=self._steps,
            waiting=f"Waiting, because {outage}." if outage else self._waiting,
            rules_revision=self.commons.rules.revision,
            ignores_robots=self._ignores_robots,
        )

    def step(self) -> None:
        self._steps += 1

    def _opened(self) -> None:
        self._ignores_robots = not self._crawler.settings.getbool("ROBOTSTXT_OBEY")
        create_looping_call(self._look_in_lobby).start(0.5)

    def _look_in_lobby(self) -> None:
        """Waiting for a domain's limit is not a stall."""
        lobby = lobby_of(self._crawler)
        self._waiting = lobby.explain()
        self._steps += lobby.looks
        lobby.looks = 0


def start_heartbeat(link: Link, pulse: Pulse, launch: Launch) -> None:
    """Beat from a thread, so that a busy callback is never taken for a dead process."""

    def beat_until_refused() -> None:
        while not link.refused.is_set():
            with contextlib.suppress(CrawlError):
                pulse.commons.rules = link.beat(pulse.heartbeat).rules or pulse.commons.rules
            link.refused.wait(launch.heartbeat_seconds)
        logger.error("Stopping, because the scheduler says: %s", link.refusal)
        _stop_self(launch.grace_seconds)

    threading.Thread(target=beat_until_refused, name="heartbeat", daemon=True).start()


def _stop_self(grace_seconds: float) -> None:
    """The node would do this too, but a replaced attempt's node may be dead."""
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would run no handler
    time.sleep(grace_seconds)
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    os._exit(1)
