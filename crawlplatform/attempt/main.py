"""The two entry points that a node's runner calls, once the egg is first on ``sys.path``.

A node may be newer than the egg that holds this file, so their signatures never change.
"""

import gc
import inspect
import logging
import os
import sys
import traceback
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from scrapy import Spider, signals
from scrapy.crawler import AsyncCrawlerProcess, Crawler, CrawlerProcess, CrawlerRunner
from scrapy.settings import Settings
from scrapy.utils.project import get_project_settings

from crawlplatform.attempt import job_settings
from crawlplatform.attempt.context import AttemptContext
from crawlplatform.attempt.delivery import ItemDelivery
from crawlplatform.attempt.encoding import with_screenshot
from crawlplatform.attempt.failed_urls import FailedUrls
from crawlplatform.attempt.heartbeat import HeartbeatSender
from crawlplatform.attempt.inspection import inspect_project
from crawlplatform.attempt.scheduler_client import SchedulerClient
from crawlplatform.errors import CrawlError, describe
from crawlplatform.masking import mask_job_secrets
from crawlplatform.protocol import Launch, Report

if TYPE_CHECKING:
    from crawlplatform.archive.storage import Storage
    from crawlplatform.archive.writer import ArchiveWriter

# The garbage collector's first threshold. At Python's default of 700, each request in flight
# survives several collections and is scanned in all of them.
GC_THRESHOLD = 10_000
ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"


def inspect_egg() -> str:
    """Return the egg's ``Inspection`` as JSON."""
    return inspect_project().model_dump_json()


def run_attempt(launch_json: str) -> int:
    """Run the crawl that a ``Launch`` describes, and return the process's exit code."""
    launch = Launch.model_validate_json(launch_json)
    gc.set_threshold(GC_THRESHOLD)
    mask_job_secrets.set_secrets(launch.secrets.values())
    logging.getLogger("urllib3").setLevel(logging.WARNING)  # otherwise it logs every heartbeat
    scheduler = SchedulerClient(launch)
    heartbeat = HeartbeatSender(scheduler, launch)
    heartbeat.start()
    delivery, failures = ItemDelivery(scheduler), FailedUrls()
    archive = None
    try:
        storage = _open_storage(launch)
        archive = _start_recording(launch, scheduler, heartbeat, storage)
        report = _crawl(launch, scheduler, heartbeat, storage, archive, delivery, failures)
    except Exception as error:
        traceback.print_exc()
        report = Report(boot_error=describe(error))
    try:
        if archive:
            archive.flush(last=True)
        delivery.close()
        if failed := failures.units():
            scheduler.send_units(failed)
        scheduler.finish(report)
    except CrawlError as error:
        print(f"This attempt's results were not stored: {error}", file=sys.stderr)
        return 1
    return 1 if report.boot_error else 0


def _open_storage(launch: Launch) -> "Storage | None":
    """Open the archive in the node's own environment, since botocore reads its keys from there."""
    if not (launch.archive_url and (launch.record_to or launch.replay_from)):
        return None
    from crawlplatform.archive.storage import open_storage  # late, so that other jobs start faster

    secrets = {name: os.environ.get(name) for name in launch.shadowed}
    _set_environment(launch.shadowed)
    try:
        return open_storage(launch.archive_url)
    finally:
        _set_environment(secrets)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _start_recording(
    launch: Launch,
    scheduler: SchedulerClient,
    heartbeat: HeartbeatSender,
    storage: "Storage | None",
) -> "ArchiveWriter | None":
    if not (storage and launch.record_to):
        return None
    from crawlplatform.archive.writer import ArchiveWriter

    writer = ArchiveWriter(storage, launch.record_to, launch.attempt_number, scheduler.stopped)
    scheduler.before_storing, heartbeat.archive_outage = writer.flush, lambda: writer.outage
    return writer


def _crawl(
    launch: Launch,
    scheduler: SchedulerClient,
    heartbeat: HeartbeatSender,
    storage: "Storage | None",
    archive: "ArchiveWriter | None",
    delivery: ItemDelivery,
    failures: FailedUrls,
) -> Report:
    settings = get_project_settings()
    job_settings.apply_to_process(settings, launch)
    process = _process_for(settings)
    crawler = process.create_crawler(launch.spider)
    job_settings.apply_to_crawler(crawler, launch)
    outcomes = AttemptContext(crawler, launch, scheduler, heartbeat, storage, archive).outcomes

    async def store(item: Any, response: object) -> None:
        try:
            await delivery.add(with_screenshot(item, response))
        except CrawlError as error:
            outcomes.item_unstorable(error, response)

    if not launch.is_resumable:  # a worker stores items and failures with its work units
        crawler.signals.connect(store, signals.item_scraped)
        outcomes.listeners.append(failures.record)
    _run(process, crawler, _arguments(crawler.spidercls, launch))
    return outcomes.report(items=delivery.count)


def _process_for(settings: Settings) -> AsyncCrawlerProcess | CrawlerProcess:
    """Choose the process class as ``scrapy crawl`` does."""
    needs_twisted = settings["TWISTED_REACTOR"] != ASYNCIO_REACTOR or settings.getbool(
        "FORCE_CRAWLER_PROCESS"
    )
    if needs_twisted and settings.getbool("TWISTED_REACTOR_ENABLED"):
        return CrawlerProcess(settings)
    return AsyncCrawlerProcess(settings)


def _run(
    process: AsyncCrawlerProcess | CrawlerProcess, crawler: Crawler, arguments: dict[str, str]
) -> None:
    """Crawl to the end, and raise the exception that Scrapy would only have logged."""
    if isinstance(process, CrawlerRunner):
        failures: list[Any] = []
        process.crawl(crawler, **arguments).addErrback(failures.append)
        process.start()
        if failures:
            failures[0].raiseException()
    else:
        task = process.crawl(crawler, **arguments)
        process.start()
        if task.done() and not task.cancelled():
            task.result()


def _arguments(spider: type[Spider], launch: Launch) -> dict[str, str]:
    """Return the job's arguments, plus scrapyd's ``_job`` if the spider accepts it."""
    parameters = inspect.signature(spider).parameters.values()
    takes_job = any(each.kind is each.VAR_KEYWORD or each.name == "_job" for each in parameters)
    return {**launch.args, "_job": launch.job_id} if takes_job else launch.args
