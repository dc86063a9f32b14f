"""Finds out what a new egg contains, in the process that a node starts to check it."""

from scrapy import Spider
from scrapy.addons import AddonManager
from scrapy.settings import BaseSettings, Settings
from scrapy.spiderloader import get_spider_loader
from scrapy.utils.project import get_project_settings
from scrapy.utils.python import global_object_name

from crawlplatform import __version__
from crawlplatform.attempt.project_settings import describe_settings, own_settings
from crawlplatform.protocol import Inspection

RESUME_SETTINGS = ("CRAWL_RESUME", "SCHEDULER")


def inspect_project() -> Inspection:
    """Load the project as a crawl would, and describe its spiders and add-ons."""
    settings = get_project_settings()
    # Otherwise Scrapy silently leaves out a spider that cannot be imported.
    settings.set("SPIDER_LOADER_WARN_ONLY", False, "cmdline")
    AddonManager.load_pre_crawler_settings(settings)
    loader = get_spider_loader(settings)
    spiders = {name: loader.load(name) for name in sorted(loader.list())}
    return Inspection(
        spiders=list(spiders),
        resumable=[name for name, spider in spiders.items() if _is_resumable(spider, settings)],
        take_tasks=[name for name, spider in spiders.items() if hasattr(spider, "requests_for")],
        addons={
            path if isinstance(path, str) else global_object_name(path): int(order)
            for path, order in settings.getdict("ADDONS").items()
            if order is not None
        },
        settings=describe_settings(settings, spiders),
        runtime=__version__,
    )


def _is_resumable(spider: type[Spider], settings: Settings) -> bool:
    own = own_settings(spider, settings)
    chosen = BaseSettings({name: own.get(name, settings[name]) for name in RESUME_SETTINGS})
    if chosen["CRAWL_RESUME"] is not None:
        return chosen.getbool("CRAWL_RESUME")
    return str(chosen["SCHEDULER"]).startswith("scrapy_redis.") or hasattr(spider, "setup_redis")
