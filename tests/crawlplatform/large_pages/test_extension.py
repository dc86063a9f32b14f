"""Only a request that reaches a callback may hold memory or the tree's lock, or it keeps them."""

from contextlib import closing

import pytest

from tests.projects import large_page_spiders
from tests.support import hostile_pages
from tests.support.runtime import run_spider
from tests.support.sites import Site

pytestmark = [pytest.mark.servers, pytest.mark.long]

HUGE = hostile_pages.prose(5 * hostile_pages.MB)
SETTINGS = {
    "EXTENSIONS": {"crawlplatform.large_pages.extension.LargePages": 0},
    "CRAWL_DOMAINS": {"*": {"rate": "100/s"}},
}


@pytest.fixture
def site():
    with closing(Site()) as site:
        site.pages["/huge"] = HUGE
        yield site


def titles(site, folder, spider="Titles", **args):
    path, args = large_page_spiders.__file__, args | {"url": site.url}
    return [
        each["title"] for each in run_spider(path, spider, folder, args=args, settings=SETTINGS)
    ]


def test_a_huge_direct_download_holds_up_no_later_page(site, tmp_path):
    assert titles(site, tmp_path, direct="/huge") == ["hostile"]


def test_a_huge_robots_txt_holds_up_no_later_page(site, tmp_path):
    site.pages["/robots.txt"] = HUGE

    assert titles(site, tmp_path) == ["hostile"]


def test_a_direct_download_that_a_middleware_replaces_holds_up_no_later_page(site, tmp_path):
    assert titles(site, tmp_path, "RewrittenTitles", direct="/old") == ["hostile"]


def test_a_huge_page_may_have_a_class_that_no_other_process_can_import(site, tmp_path):
    assert titles(site, tmp_path, "RewrittenTitles") == ["hostile"]


def test_a_huge_download_in_spider_opened_keeps_no_room(site, tmp_path):
    path, args = large_page_spiders.__file__, {"url": site.url}

    items = run_spider(path, "EarlyDownload", tmp_path, args=args, settings=SETTINGS)

    assert items == [{"status": 200, "takes_room": False}]
