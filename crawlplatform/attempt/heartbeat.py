"""Tells the scheduler that the attempt is alive, and whether it is making progress."""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable

import psutil

from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.errors import describe
from crawlplatform.protocol import Heartbeat, Launch, Stats
from crawlplatform.rules.config import CrawlConfig

logger = logging.getLogger(__name__)


class HeartbeatSender:
    """Runs in a thread, so that a busy callback is never mistaken for a dead process."""

    def __init__(self, scheduler: SchedulerClient, launch: Launch) -> None:
        self.config = CrawlConfig(
            job=launch.job_id,
            bot_name=launch.bot_name,
            rules=launch.rules,
            user_agents=launch.user_agents,
            allow_networks=launch.allow_networks,
        )
        self.progress = 1  # to the scheduler, 0 means that the process is still loading
        """No timer increases this, so it stands still when the reactor hangs."""
        self.waiting = ""
        self.ignores_robots = False
        self.is_rate_limited: bool | None = None
        self.stats: Stats | None = None
        self.archive_outage: Callable[[], str] = lambda: ""
        self._scheduler, self._launch = scheduler, launch
        self._sent_stats: Stats | None = None
        self._sending = threading.Lock()

    def report_progress(self) -> None:
        self.progress += 1

    def start(self) -> None:
        threading.Thread(target=self._run, name="heartbeat", daemon=True).start()

    def send(self) -> None:
        with self._sending:  # or older stats could arrive after newer ones
            stats = self.stats
            reply = self._scheduler.send_heartbeat(self._message)
            self.config.rules, self._sent_stats = reply.rules or self.config.rules, stats

    def send_until_stopped(self) -> None:
        stopped, logged = self._scheduler.stopped, ""
        while not stopped.is_set():
            try:
                self.send()
            except Exception as error:  # without heartbeats, the attempt would count as lost
                if describe(error) != logged and not stopped.is_set():
                    logger.error("A heartbeat failed: %s", logged := describe(error))
            else:
                logged = ""
            stopped.wait(self._launch.heartbeat_seconds)

    def _run(self) -> None:
        self.send_until_stopped()
        logger.error("Stopping, because the scheduler says: %s", self._scheduler.stop_reason)
        _stop_process(self._launch.grace_seconds)

    def _message(self) -> Heartbeat:
        if outage := self.archive_outage():
            self.report_progress()  # waiting for the archive is not a stall
        return Heartbeat(
            progress=self.progress,
            waiting=f"Waiting, because {outage}." if outage else self.waiting,
            rules_revision=self.config.rules.revision,
            ignores_robots=self.ignores_robots,
            is_rate_limited=self.is_rate_limited,
            stats=None if self.stats == self._sent_stats else self.stats,
        )


def _stop_process(grace_seconds: float) -> None:
    """The node would do this too, but the node of a replaced attempt may be dead."""
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would run no handler
    time.sleep(grace_seconds)
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    os._exit(1)
