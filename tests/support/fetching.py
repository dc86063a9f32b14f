"""Fetches a list of URLs in one Scrapy process, and returns what became of each."""

import json

from tests.projects import download_spiders
from tests.support.runtime import run_spider

UNLIMITED = {"*": {"rate": "10000/s", "concurrency": 16}}


def fetch_all(folder, plan, *, built_in=True, rules=None, settings=None, args=None, **options):
    """Return one result for each step of the plan, which is a URL or [URL, meta]."""
    defaults = {"RETRY_TIMES": 0, "ROBOTSTXT_OBEY": False, "LOG_LEVEL": "INFO"}
    return run_spider(
        download_spiders.__file__,
        "BuiltInFetcher" if built_in else "Fetcher",
        folder,
        args={"plan": json.dumps(plan), **(args or {})},
        settings=defaults | {"CRAWL_DOMAINS": UNLIMITED | (rules or {})} | (settings or {}),
        **{"CRAWL_ALLOW_NETWORKS": "127.0.0.0/8", **options},
    )
