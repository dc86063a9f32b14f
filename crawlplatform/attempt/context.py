"""The context of a crawl that runs as an attempt on a node."""

import logging
import time
from collections import deque
from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.outcomes import OutcomeRecorder
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.attempt.stats import snapshot
from crawlplatform.cluster.backend import open_backend
from crawlplatform.context import CrawlContext
from crawlplatform.errors import describe
from crawlplatform.protocol import MAX_WARNINGS, Launch, Stats

if TYPE_CHECKING:
    from crawlplatform.archive.storage import Storage
    from crawlplatform.archive.writer import ArchiveWriter

logger = logging.getLogger(__name__)

# A request that fails is progress too, which is reported when the next try waits for its permit.
PROGRESS_SIGNALS = (signals.response_received, signals.item_scraped, signals.item_dropped)
STATUS_EVERY_SECONDS = 0.5
MAX_STATS_AGE_SECONDS = 10
# A broad crawl always waits for some of its many domains, and more workers still speed it up.
FEW_DOMAINS, LIMIT_SAMPLES = 3, 10


class AttemptContext(CrawlContext):
    def __init__(
        self,
        crawler: Crawler,
        launch: Launch,
        scheduler: SchedulerClient,
        heartbeat: HeartbeatSender,
        archive_storage: "Storage | None",
        archive_writer: "ArchiveWriter | None",
    ) -> None:
        super().__init__(crawler, heartbeat.config, open_backend(launch.redis_url))
        self.launch, self.scheduler, self._heartbeat = launch, scheduler, heartbeat
        self.archive_storage, self.archive_writer = archive_storage, archive_writer
        self.memory_bytes = launch.memory_bytes
        self.outcomes = OutcomeRecorder(crawler)
        self.warnings: list[str] = []
        self._was_limited: deque[bool] = deque(maxlen=LIMIT_SAMPLES)
        self._started_at = self._stats_due_at = time.monotonic()
        for signal in PROGRESS_SIGNALS:
            crawler.signals.connect(self.report_progress, signal)
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def report_progress(self) -> None:
        self._heartbeat.report_progress()

    def warn(self, warning: str) -> None:
        """Show a warning in the log and on the job, such as that a setting has no effect."""
        logger.warning("%s", warning)
        self.warnings = [*self.warnings, warning][:MAX_WARNINGS]

    def stats(self) -> Stats:
        own = self.outcomes.cache_use.stats
        try:
            own = own | self.proxies.stats()
            return snapshot(own | self.crawler.stats.get_stats())
        except Exception as error:  # the project's own collector, or one of its values, has raised
            logger.warning("The crawl's stats cannot be read: %s", describe(error))
            return snapshot(own)

    def save_screenshot(self, name: str, png: bytes) -> str:
        return self.scheduler.send_screenshot(name, png)

    def _spider_opened(self) -> None:
        self._heartbeat.ignores_robots = not self.crawler.settings.getbool("ROBOTSTXT_OBEY")
        every = max(STATUS_EVERY_SECONDS, self.launch.heartbeat_seconds / 4)
        create_looping_call(self._update_status).start(every)

    def _update_status(self) -> None:
        """Runs in the reactor, since the heartbeat's thread cannot safely read this state."""
        outage = self.backend.outage
        self._heartbeat.waiting = (
            f"Waiting, because {outage}." if outage else self.waiting.explain()
        )
        self._was_limited.append(0 < self.waiting.domains <= FEW_DOMAINS)
        if len(self._was_limited) == LIMIT_SAMPLES:
            self._heartbeat.is_rate_limited = 2 * sum(self._was_limited) > LIMIT_SAMPLES
        if (now := time.monotonic()) >= self._stats_due_at:
            self._heartbeat.stats = self.stats()
            # At first they are sent more often, so that an attempt that dies early leaves some.
            self._stats_due_at = now + min((now - self._started_at) / 4, MAX_STATS_AGE_SECONDS)
