"""Lays a job's settings, and the platform's, over the project's own."""

import logging
import os
import re
import sys
from typing import Self

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from crawlplatform.addon import CONSOLES, FINAL, Addon
from crawlplatform.attempt.replay_isolation import Quarantine
from crawlplatform.job_limits import LIMITS
from crawlplatform.protocol import MB, Launch
from crawlplatform.workers.tasks.spider import TASK_SETTINGS

logger = logging.getLogger(__name__)

FIXED = {
    **dict.fromkeys(CONSOLES, False),
    # The node collects standard error as the log.
    "LOG_ENABLED": True,
    "LOG_FILE": None,
    # A retry replaces the earlier attempt's items, so it must not skip that attempt's pages.
    "JOBDIR": None,
}

# Scrapy still lets a spider state these two as attributes.
ATTRIBUTES = {
    "DOWNLOAD_DELAY": "download_delay",
    "CONCURRENT_REQUESTS_PER_DOMAIN": "max_concurrent_requests",
}

SECRET_SETTING = re.compile(
    r"^([ {]'\w*(?:PASS|SECRET|TOKEN|KEY)\w*': )(?s:.*?)(?=,\n '|}\Z)", re.M
)
PASSWORD_IN_URL = re.compile(r"(://[^/:@\s]*:)[^@\s]+@")


def apply_to_process(settings: BaseSettings, launch: Launch) -> None:
    free = {name: value for name, value in launch.settings.items() if name not in LIMITS}
    settings.setdict(free, "cmdline")
    identity = {
        "CRAWL_JOB_ID": launch.job_id,
        "CRAWL_ATTEMPT": str(launch.attempt_number),
        "CRAWL_PLANNED_AT": launch.planned_at.isoformat() if launch.planned_at else "",
    }
    archiving = {"CRAWL_RECORDING": bool(launch.record_to), "CRAWL_REPLAY": launch.replay_from}
    settings.setdict(FIXED | identity | archiving | {"CRAWL_VERIFYING": launch.is_trial}, FINAL)
    os.environ.update(identity)
    logging.getLogger("scrapy.crawler").addFilter(_mask_overridden_settings)


def apply_to_crawler(crawler: Crawler, launch: Launch) -> None:
    """Add to the add-ons, now that ``custom_settings`` has had its say. Setting them would replace
    the project's own."""
    limits = {name: value for name, value in launch.settings.items() if name in LIMITS}
    crawler.settings.set("CRAWL_JOB_LIMITS", limits, FINAL)
    crawler.settings.set("CRAWL_HAS_WORKER", launch.is_resumable, FINAL)
    asked = {"ENGINE": launch.engine, "PROXY": launch.proxy, "SCREENSHOT": launch.screenshot}
    crawler.settings.setdict({f"CRAWL_{name}": each for name, each in asked.items() if each}, FINAL)
    if launch.on_frontier:
        _use_frontier(crawler.settings, launch)
    elif launch.batch_size:
        crawler.settings.setdict(TASK_SETTINGS, FINAL)
    addons = crawler.settings.getdict("ADDONS")
    others = {path: order for path, order in addons.items() if not _is_ours(path)}
    last = {JobLimits: sys.maxsize} | ({Quarantine: sys.maxsize} if launch.replay_from else {})
    crawler.settings.set("ADDONS", {**others, Addon: 0, **last}, "cmdline")


def _use_frontier(settings: BaseSettings, launch: Launch) -> None:
    settings.set("SCHEDULER", "crawlplatform.workers.frontier.scheduler.Worker", FINAL)
    settings.set("DOWNLOAD_MAXSIZE", 64 * MB, "addon")
    if not any(settings[name] for name in ("REDIS_URL", "REDIS_HOST", "REDIS_PORT")):
        settings.set("REDIS_URL", launch.redis_url, "addon")  # for scrapy-redis's start URLs


class JobLimits:
    """The last add-on, since only then is it known what the project's own limits are."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def update_settings(self, settings: BaseSettings) -> None:
        for name, value in settings.getdict("CRAWL_JOB_LIMITS").items():
            limit = LIMITS[name]
            asked, own = limit.parse(value), limit.parse(self._own(name, settings) or 0)
            if limit.loosens(asked, own):
                message = "The job's %s = %s is ignored: a job cannot loosen the project's %s"
                logger.warning(message, name, asked, own)
            else:
                settings.set(name, asked, "cmdline")

    def _own(self, name: str, settings: BaseSettings) -> object:
        overruled = (settings.getpriority(name) or 0) >= SETTINGS_PRIORITIES["spider"]
        if name in ATTRIBUTES and not overruled:
            return getattr(self._crawler.spider, ATTRIBUTES[name], settings[name])
        return settings[name]


def _is_ours(path: object) -> bool:
    ours = path is Addon or str(path).startswith("crawlplatform.")
    return ours and load_object(path) is Addon  # type: ignore[arg-type]


def _mask_overridden_settings(record: logging.LogRecord) -> bool:
    """Scrapy logs every setting that differs from its default, passwords included."""
    if isinstance(record.args, dict) and isinstance(dump := record.args.get("settings"), str):
        dump = PASSWORD_IN_URL.sub(r"\1***@", SECRET_SETTING.sub(r"\1'***'", dump))
        record.args = {"settings": dump}
    return True
