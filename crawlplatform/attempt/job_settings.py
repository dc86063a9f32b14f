"""Applies the job's settings, and the platform's, on top of the project's own."""

import os
import sys

from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings
from scrapy.utils.misc import load_object

from crawlplatform import scrapy_internals
from crawlplatform.addon import CONSOLES, FINAL, Addon
from crawlplatform.attempt.context import AttemptContext
from crawlplatform.attempt.replay_isolation import ReplayIsolation
from crawlplatform.context import Component
from crawlplatform.job_limits import LIMITS, explain_if_looser
from crawlplatform.protocol import MB, Launch
from crawlplatform.task import TASK_SCHEDULER

FRONTIER_SCHEDULER = "crawlplatform.workers.frontier.scheduler.FrontierScheduler"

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


def apply_to_process(settings: BaseSettings, launch: Launch) -> None:
    free = {name: value for name, value in launch.settings.items() if name not in LIMITS}
    settings.setdict(free, "cmdline")
    identity = {
        "CRAWL_JOB_ID": launch.job_id,
        "CRAWL_ATTEMPT": str(launch.attempt_number),
        "CRAWL_PLANNED_AT": launch.planned_at.isoformat() if launch.planned_at else "",
    }
    archiving = {
        "CRAWL_RECORDING": bool(launch.record_to),
        "CRAWL_INCREMENTAL": launch.incremental,
        "CRAWL_REPLAY": launch.replay_from,
        "CRAWL_REPLAY_ALSO": launch.replay_also,
    }
    purpose = {"CRAWL_VERIFYING": launch.is_trial, "CRAWL_REPAIRING": launch.repair is not None}
    settings.setdict(FIXED | identity | archiving | purpose, FINAL)
    os.environ.update(identity)
    scrapy_internals.mask_logged_settings()


def apply_to_crawler(crawler: Crawler, launch: Launch) -> None:
    """Apply the job's limits, engine, proxy, scheduler and add-ons, after ``custom_settings``.

    ADDONS is merged and not set, because setting it would drop the project's own add-ons.
    """
    limits = {name: value for name, value in launch.settings.items() if name in LIMITS}
    crawler.settings.set("CRAWL_JOB_LIMITS", limits, FINAL)
    crawler.settings.set("CRAWL_HAS_WORKER", launch.is_resumable, FINAL)
    asked = {"ENGINE": launch.engine, "PROXY": launch.proxy, "SCREENSHOT": launch.screenshot}
    crawler.settings.setdict({f"CRAWL_{name}": each for name, each in asked.items() if each}, FINAL)
    if launch.on_frontier:
        _use_frontier(crawler.settings, launch)
    elif launch.batch_size:
        crawler.settings.set("SCHEDULER", TASK_SCHEDULER, FINAL)
    addons = crawler.settings.getdict("ADDONS")
    others = {path: order for path, order in addons.items() if not is_our_addon(path)}
    last = {JobLimits: sys.maxsize} | ({ReplayIsolation: sys.maxsize} if launch.replay_from else {})
    crawler.settings.set("ADDONS", {**others, Addon: 0, **last}, "cmdline")


def _use_frontier(settings: BaseSettings, launch: Launch) -> None:
    settings.set("SCHEDULER", FRONTIER_SCHEDULER, FINAL)
    settings.set("DOWNLOAD_MAXSIZE", 64 * MB, "addon")
    if not any(settings[name] for name in ("REDIS_URL", "REDIS_HOST", "REDIS_PORT")):
        settings.set("REDIS_URL", launch.redis_url, "addon")  # for scrapy-redis's start URLs


class JobLimits(Component):
    """Applies the job's limits. It is the last add-on, since others may set the project's own."""

    _context: AttemptContext

    def update_settings(self, settings: BaseSettings) -> None:
        for name, value in settings.getdict("CRAWL_JOB_LIMITS").items():
            if warning := explain_if_looser(name, value, self._own(name, settings)):
                self._context.warn(warning)
            else:
                settings.set(name, LIMITS[name].parse(value), "cmdline")

    def _own(self, name: str, settings: BaseSettings) -> object:
        overruled = (settings.getpriority(name) or 0) >= SETTINGS_PRIORITIES["spider"]
        if name in ATTRIBUTES and not overruled:
            return getattr(self._crawler.spider, ATTRIBUTES[name], settings[name])
        return settings[name]


def is_our_addon(path: object) -> bool:
    ours = path is Addon or str(path).startswith("crawlplatform.")
    return ours and load_object(path) is Addon  # type: ignore[arg-type]
