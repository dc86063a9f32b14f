"""The project's own limits, and AutoThrottle, apply to pages that another engine fetches."""

import json
import threading
import time

import pytest

from tests.projects import standalone_spiders
from tests.support.runtime import run_spider
from tests.support.sites import Reply

pytestmark = [pytest.mark.servers, pytest.mark.long]

PAGE = '<h1>A page</h1><script src="/script.js"></script>'
ENGINES = {
    "browser": {"crawl_engine": "browser"},
    "playwright": {"playwright": True},
    "custom": {"crawl_engine": "threaded"},
}


def crawl(site, tmp_path, engine, **settings):
    """Crawl three slow pages. Return the items, and how many the site served at once at most."""
    serving, counts = set(), []

    def slow_page():
        serving.add(threading.current_thread())
        counts.append(len(serving))
        time.sleep(0.5)
        serving.remove(threading.current_thread())
        return Reply(PAGE)

    site.fill(3, slow_page)
    site.pages["/script.js"] = Reply("", headers={"Content-Type": "text/javascript"})
    settings["CRAWL_DOMAINS"] = {"*": {"rate": "100/s", "concurrency": 10}}
    args = {"site": site.url, "meta": json.dumps(ENGINES[engine])}
    items = run_spider(
        standalone_spiders.__file__, "SlotWatcher", tmp_path, args=args, settings=settings
    )
    assert len(items) == 3
    return items, max(counts)


@pytest.mark.parametrize("engine", ENGINES)
def test_autothrottle_raises_the_delay_to_a_slow_sites_latency(site, tmp_path, engine):
    settings = {"AUTOTHROTTLE_ENABLED": True, "AUTOTHROTTLE_START_DELAY": 0}

    items, _ = crawl(site, tmp_path, engine, ROBOTSTXT_OBEY=False, **settings)

    assert all(item["latency"] >= 0.5 and item["delay"] >= 0.5 for item in items)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_projects_concurrency_for_a_domain_holds(site, tmp_path, engine):
    _, at_once = crawl(site, tmp_path, engine, CONCURRENT_REQUESTS_PER_DOMAIN=1)

    assert at_once == 1
