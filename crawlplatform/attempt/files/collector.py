"""Sets up the three sources of an attempt's files: feeds, media pipelines and other writes."""

from pathlib import Path

from scrapy import signals
from scrapy.crawler import Crawler

from crawlplatform.attempt.files.delivery import FileDelivery
from crawlplatform.attempt.files.feeds import copy_feeds
from crawlplatform.attempt.files.folders import OutputFolders, absolute
from crawlplatform.attempt.files.media import watch_media
from crawlplatform.attempt.files.written import WrittenFiles
from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.protocol import Launch

ARCHIVE_PATIENCE_SECONDS = 20


class FileCollector:
    def __init__(
        self, launch: Launch, egg: Path, scheduler: SchedulerClient, heartbeat: HeartbeatSender
    ) -> None:
        self._launch, self._scheduler = launch, scheduler
        self._folders = OutputFolders(Path.cwd(), egg, launch)
        self._delivery = FileDelivery(
            scheduler, Path.cwd(), launch.max_file_bytes or 0, heartbeat.report_progress
        )
        self._written: WrittenFiles | None = None

    def watch(self, crawler: Crawler) -> None:
        settings = crawler.settings
        if self._launch.max_file_bytes is None or not settings.getbool("CRAWL_KEEP_FILES", True):
            return
        self._crawler = crawler
        copy_feeds(settings, self._folders, self._delivery)
        crawler.signals.connect(self._watch_media, signals.spider_opened)
        cache = absolute(Path(".scrapy", settings["HTTPCACHE_DIR"]))
        self._written = WrittenFiles(self._folders, self._delivery, cache)
        # A worker's stored item is final, so the files that it names must be stored first.
        self._scheduler.before_storing.append(self._delivery.flush)

    def close(self, *, in_a_hurry: bool) -> None:
        if self._written:
            self._written.deliver()
            self._delivery.close(0 if in_a_hurry else ARCHIVE_PATIENCE_SECONDS)

    def _watch_media(self) -> None:
        watch_media(self._crawler, self._folders, self._delivery)
