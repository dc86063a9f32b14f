"""The context of a crawl that runs as an attempt on a node."""

from typing import TYPE_CHECKING

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.utils.asyncio import create_looping_call

from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.outcomes import OutcomeRecorder
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.cluster.backend import open_backend
from crawlplatform.context import CrawlContext
from crawlplatform.protocol import Launch

if TYPE_CHECKING:
    from crawlplatform.archive.storage import Storage
    from crawlplatform.archive.writer import ArchiveWriter

# A request that fails is progress too, which is reported when the next try waits for its permit.
PROGRESS_SIGNALS = (signals.response_received, signals.item_scraped, signals.item_dropped)
STATUS_EVERY_SECONDS = 0.5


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
        self.outcomes = OutcomeRecorder(crawler)
        for signal in PROGRESS_SIGNALS:
            crawler.signals.connect(self.report_progress, signal)
        crawler.signals.connect(self._spider_opened, signals.spider_opened)

    def report_progress(self) -> None:
        self._heartbeat.progress += 1

    def save_screenshot(self, name: str, png: bytes) -> str:
        return self.scheduler.send_screenshot(name, png)

    def _spider_opened(self) -> None:
        self._heartbeat.ignores_robots = not self.crawler.settings.getbool("ROBOTSTXT_OBEY")
        create_looping_call(self._update_status).start(STATUS_EVERY_SECONDS)

    def _update_status(self) -> None:
        """Runs in the reactor, since the heartbeat's thread cannot safely read this state."""
        outage = self.backend.outage
        self._heartbeat.waiting = (
            f"Waiting, because {outage}." if outage else self.waiting.explain()
        )
