"""Sets up and runs the crawl that a ``Launch`` describes."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from scrapy.crawler import AsyncCrawlerProcess, Crawler, CrawlerProcess, CrawlerRunner
from scrapy.settings import Settings
from scrapy.utils.project import get_project_settings

from crawlplatform.attempt import job_settings
from crawlplatform.protocol import Launch

if TYPE_CHECKING:
    from crawlplatform.archive.storage import Storage

ASYNCIO_REACTOR = "twisted.internet.asyncioreactor.AsyncioSelectorReactor"

Process = AsyncCrawlerProcess | CrawlerProcess


def create(launch: Launch) -> tuple[Process, Crawler]:
    settings = get_project_settings()
    job_settings.apply_to_process(settings, launch)
    process = _process_for(settings)
    crawler = process.create_crawler(launch.spider)
    job_settings.apply_to_crawler(crawler, launch)
    return process, crawler


def run(process: Process, crawler: Crawler, arguments: dict[str, str]) -> None:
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


def open_archive(launch: Launch) -> "Storage | None":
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


def _process_for(settings: Settings) -> Process:
    """Choose the process class as ``scrapy crawl`` does."""
    needs_twisted = settings["TWISTED_REACTOR"] != ASYNCIO_REACTOR or settings.getbool(
        "FORCE_CRAWLER_PROCESS"
    )
    if needs_twisted and settings.getbool("TWISTED_REACTOR_ENABLED"):
        return CrawlerProcess(settings)
    return AsyncCrawlerProcess(settings)
