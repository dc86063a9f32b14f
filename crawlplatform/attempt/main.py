"""The two entry points that a node's runner calls, once the egg is first on ``sys.path``.

A node may be newer than the egg that holds this file, so their signatures never change.
"""

import gc
import logging
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scrapy import signals

from crawlplatform.attempt import crawling
from crawlplatform.attempt.arguments import ArgumentError, SpiderArguments
from crawlplatform.attempt.context import AttemptContext
from crawlplatform.attempt.delivery import ItemDelivery
from crawlplatform.attempt.encoding import with_screenshot
from crawlplatform.attempt.failed_urls import FailedUrls
from crawlplatform.attempt.files.collector import FileCollector
from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.inspection import inspect_project
from crawlplatform.attempt.load_errors import LoadErrors
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.errors import CrawlError, ServerError, describe
from crawlplatform.masking import mask_job_secrets
from crawlplatform.protocol import FinalReport, Launch, Report
from crawlplatform.proxies.stats import bytes_by_tier
from crawlplatform.scrapy_internals.reactor_clock import use_monotonic_time

if TYPE_CHECKING:
    from crawlplatform.archive.earlier_pages import EarlierPages
    from crawlplatform.archive.storage import Storage
    from crawlplatform.archive.writer import ArchiveWriter
    from crawlplatform.attempt.repair.proof import RepairProof

# The garbage collector's first threshold. At Python's default of 700, each request in flight
# survives several collections and is scanned in all of them.
GC_THRESHOLD = 10_000


def inspect_egg() -> str:
    """Return the egg's ``Inspection`` as JSON."""
    return inspect_project().model_dump_json()


def run_attempt(launch_json: str) -> int:
    """Run the crawl that a ``Launch`` describes, and return the process's exit code."""
    launch = Launch.model_validate_json(launch_json)
    gc.set_threshold(GC_THRESHOLD)
    use_monotonic_time()
    mask_job_secrets.set_secrets(launch.secrets.values())
    logging.getLogger("urllib3").setLevel(logging.WARNING)  # otherwise it logs every heartbeat
    return _Attempt(launch, egg=Path(sys.path[0])).run()


class _Attempt:
    def __init__(self, launch: Launch, egg: Path) -> None:
        self._launch, self._egg = launch, egg
        self._scheduler = SchedulerClient(launch)
        self._heartbeat = HeartbeatSender(self._scheduler, launch)
        self._items = ItemDelivery(self._scheduler, every=launch.heartbeat_seconds)
        self._failures = FailedUrls()
        self._files = FileCollector(launch, egg, self._scheduler, self._heartbeat)
        self._load_errors = LoadErrors()
        self._archive: ArchiveWriter | None = None
        self._context: AttemptContext | None = None

    def run(self) -> int:
        self._heartbeat.start()
        try:
            report = self._crawl()
        except ArgumentError as error:
            traceback.print_exc()
            report = Report(boot_error=str(error), bad_arguments=True)
        except Exception as error:
            traceback.print_exc()
            self._load_errors.add(error)
            report = Report(boot_error=describe(error))
        try:
            self._store_results(report)
        except CrawlError as error:
            print(f"This attempt's results were not stored: {error}", file=sys.stderr)
            return 1
        return 1 if report.boot_error else 0

    def _crawl(self) -> Report:
        launch = self._launch
        storage = crawling.open_archive(launch)
        self._start_recording(storage)
        repair = self._replace_selectors()
        process, crawler = crawling.create(launch)
        logging.root.addHandler(self._load_errors)
        self._files.watch(crawler)
        context = self._context = AttemptContext(
            crawler, launch, self._scheduler, self._heartbeat, storage, self._archive
        )
        context.earlier_pages = self._earlier_pages(storage)
        if not launch.is_resumable:  # a worker stores items and failures with its work units
            crawler.signals.connect(self._store_item, signals.item_scraped)
            context.outcomes.listeners.append(self._failures.record)
        if repair:
            repair.watch(context)
        arguments = SpiderArguments(crawler.spidercls, launch.args)
        for warning in arguments.check(crawler.settings, self._egg):
            context.warn(warning)
        try:
            crawling.run(process, crawler, arguments.with_job_id(launch.job_id))
        except Exception as error:
            if crawler.spider is None:
                arguments.raise_if_to_blame(error)
            raise
        if repair:
            repair.send_evidence(crawler)
        return context.outcomes.report(items=self._items.count)

    def _replace_selectors(self) -> "RepairProof | None":
        """In a repair, the replacements are worked out first. Other jobs import none of this."""
        launch, repair = self._launch, None
        if not (launch.repair or launch.replacements):
            return None
        from crawlplatform.attempt.repair.proof import RepairProof
        from crawlplatform.repair.interception import replace_selectors

        if launch.repair:
            repair = RepairProof(
                launch, self._egg, self._scheduler, self._heartbeat.report_progress
            )
        replace_selectors(self._egg, repair.find_replacements() if repair else launch.replacements)
        return repair

    def _start_recording(self, storage: "Storage | None") -> None:
        if not (storage and (folder := self._launch.record_to)):
            return
        from crawlplatform.archive.writer import ArchiveWriter

        number, stopped = self._launch.attempt_number, self._scheduler.stopped
        writer = self._archive = ArchiveWriter(storage, folder, number, stopped)
        self._scheduler.before_storing.append(writer.flush)
        self._heartbeat.archive_outage = lambda: writer.outage

    def _earlier_pages(self, storage: "Storage | None") -> "EarlierPages | None":
        if not (storage and self._launch.earlier):
            return None
        from crawlplatform.archive.earlier_pages import EarlierPages

        return EarlierPages(storage, self._launch.earlier, self._heartbeat.report_progress)

    async def _store_item(self, item: Any, response: object) -> None:
        assert self._context is not None
        try:
            await self._items.add(with_screenshot(item, response))
        except CrawlError as error:
            self._context.outcomes.item_unstorable(error, response)

    def _store_results(self, report: Report) -> None:
        if self._archive:
            self._archive.flush(last=True)
        self._items.close()
        if failed := self._failures.units():
            self._scheduler.send_units(failed)
        self._files.close(in_a_hurry=report.close_reason == "shutdown")
        context = self._context
        stats = context.stats() if context and not report.boot_error else {}
        if bytes_by_tier(stats):  # the scheduler adds up the cluster's bytes from heartbeats
            self._heartbeat.stats = stats
            with suppress(ServerError):
                self._heartbeat.send()
        more = {
            "load_error": self._load_errors.first,
            "disabled_component": self._load_errors.disabled_component,
            "warnings": context.warnings if context else [],
            "stats": stats,
        }
        self._scheduler.finish(FinalReport.model_validate(dict(report) | more))
