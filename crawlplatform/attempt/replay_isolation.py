"""Keeps a replay's outdated items out of the project's own feeds, queues and pipelines."""

import logging

from scrapy.settings import BaseSettings, default_settings
from scrapy.utils.misc import load_object
from scrapy.utils.python import global_object_name

from crawlplatform.addon import FINAL, remove_project_downloader_middlewares

logger = logging.getLogger(__name__)

SKIPPED_PIPELINES = "CRAWL_SKIPPED_PIPELINES"


class ReplayIsolation:
    """The last add-on, because any other may add a feed, a pipeline or a middleware."""

    def update_settings(self, settings: BaseSettings) -> None:
        remove_project_downloader_middlewares(settings)
        settings.setdict({"FEEDS": {}, "FEED_URI": None}, FINAL)
        if not settings.getbool("CRAWL_HAS_WORKER"):  # live jobs may share the project's queue
            settings.set("SCHEDULER", default_settings.SCHEDULER, FINAL)
            if "redis" in str(settings["DUPEFILTER_CLASS"]).lower():
                settings.set("DUPEFILTER_CLASS", default_settings.DUPEFILTER_CLASS, FINAL)
        if settings.getbool("CRAWL_VERIFYING"):
            _skip_pipelines(settings)
        if settings.getbool("CRAWL_REPAIRING"):  # nobody has asked for it, so nothing may report it
            off = {path: None for path, on in settings.getdict("EXTENSIONS").items() if on is None}
            settings.setdict(
                {"EXTENSIONS": off, "STATS_CLASS": default_settings.STATS_CLASS}, FINAL
            )


def _skip_pipelines(settings: BaseSettings) -> None:
    safe = [load_object(path) for path in settings.getlist("CRAWL_SAFE_PIPELINES")]
    pipelines = settings.getwithbase("ITEM_PIPELINES").copy_to_dict()
    kept, skipped = {}, []
    for path, order in pipelines.items():
        if order is None:
            continue
        if (pipeline := load_object(path)) in safe:
            kept[path] = order
        else:
            skipped.append(global_object_name(pipeline))
            logger.warning("Skipping %s, which is not in CRAWL_SAFE_PIPELINES", skipped[-1])
    settings.set(SKIPPED_PIPELINES, skipped, FINAL)
    settings.setdict({"ITEM_PIPELINES": kept, "ITEM_PIPELINES_BASE": {}}, FINAL)
