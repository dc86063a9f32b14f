"""A project does as a job what it does under ``scrapy crawl``, or the docs say how it differs.

To cover another feature, add a file to tests/projects/features and a line to SAME.
"""

from contextlib import closing

import pytest

from tests.parity.runs import run_both
from tests.parity.web import Web
from tests.support.cluster import Cluster
from tests.support.servers import program
from tests.support.sites import Reply

pytestmark = [pytest.mark.servers, pytest.mark.long]

# Each feature's number of items shows that its project works, so that two failures cannot match.
SAME = {
    "addons": 1,
    "async_callbacks": 4,
    "close_at_error_count": 2,
    "close_at_item_count": 10,
    "close_at_page_count": 3,
    "close_at_timeout": 0,
    "close_from_callback": 3,
    "compression_and_encodings": 8,
    "cookies": 6,
    "crawl_spider": 6,
    "csv_feed_spider": 2,
    "data_and_file_urls": 2,
    "delay_and_autothrottle": 2,
    "depth": 4,
    "download_handler": 2,
    "download_limits": 4,
    "downloader_middlewares": 5,
    "duplicate_filter": 4,
    "errbacks": 8,
    "extension_and_signals": 3,
    "feeds": 5,
    "files_pipeline": 4,
    "files_with_redirects": 2,
    "forms": 7,
    "headers_and_referrer": 3,
    "http_auth": 3,
    "http_cache": 2,
    "http_statuses": 6,
    "images_pipeline": 2,
    "item_loaders": 2,
    "item_types": 5,
    "logging_and_processes": 1,
    "meta_passed_on": 1,
    "no_reactor": 2,
    "offsite": 1,
    "own_proxy": 1,
    "own_scheduler": 3,
    "pipelines": 2,
    "redirects": 8,
    "retries": 5,
    "robots_txt": 1,
    "spider_middlewares": 5,
    "token_middleware": 2,
    "twisted_reactor": 2,
    "xml_feed_spider": 2,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, redis):
    with Cluster(tmp_path_factory.mktemp("cluster"), CRAWL_REDIS_URL=redis.url) as cluster:
        cluster.add_node("node-1")
        yield cluster


@pytest.fixture
def web():
    with closing(Web()) as web:
        yield web


@pytest.fixture
def both(web, cluster, redis, tmp_path):
    redis.wipe()  # of pauses that an earlier test's site asked for
    return lambda feature, **options: run_both(feature, web, cluster, tmp_path, **options)


def assert_same(plain, here):
    assert here.items == here.feed == plain.items
    assert here.files == plain.files
    assert sorted(here.requests) == sorted(plain.requests)
    assert here.stats == plain.stats


def targets(run):
    return [request.target for request in run.requests]


@pytest.mark.parametrize("feature", SAME)
def test_same_items_files_requests_and_stats(both, feature):
    plain, here = both(feature)

    assert len(plain.items) == SAME[feature]
    assert_same(plain, here)


def test_arguments_and_settings_have_the_same_precedence(both):
    given = {"args": {"category": "crème", "pages": "3"}, "settings": {"LAYER_4": "job"}}

    plain, here = both("spider_settings_and_arguments", **given)

    assert plain.items[0]["layers"] == ["project", "custom_settings", "update_settings", "job"]
    assert_same(plain, here)


def test_a_domains_requests_are_sent_in_the_same_order(both):
    plain, here = both("priority")

    assert [target[-1] for target in targets(plain)[2:]] == list("5316402")
    assert here.requests == plain.requests


def test_requests_that_are_left_when_the_spider_closes_reach_no_errback(both):
    for run in both("close_with_requests_left"):
        assert {name for item in run.items for name in item} == {"fetched"}
        assert len(run.items) == len(run.requests) - 1 < 30


def test_a_playwright_project_gets_the_same_items(both):
    plain, here = both("playwright_pages", settings={"CHROMIUM": str(program("chromium"))})

    assert here.items == plain.items == [{"title": "rendered", "clicked": "Book 1"}]
    assert set(targets(here)) - {"/favicon.ico"} == set(targets(plain)) - {"/favicon.ico"}


class TestIntendedDifferences:
    """Each is stated in docs/reference/spiders.md."""

    def test_the_defaults_obey_robots_txt_and_name_the_bot(self, both):
        plain, here = both("bare_settings", usual_settings=False)

        assert sorted(targets(plain)) == ["/echo", "/private"]
        assert targets(here) == ["/robots.txt", "/echo"]
        assert dict(plain.requests[0].headers)["User-Agent"].startswith("Scrapy/")
        assert dict(here.requests[0].headers)["User-Agent"].startswith("crawlplatform/")

    def test_a_sitemap_spider_gets_the_copy_of_robots_txt(self, both):
        plain, here = both("sitemap_spider")

        assert (here.items, len(plain.items)) == (plain.items, 3)
        assert set(here.requests) == set(plain.requests)
        assert [targets(run).count("/robots.txt") for run in (plain, here)] == [2, 1]

    def test_start_requests_is_called(self, both):
        plain, here = both("start_requests")

        assert (len(plain.items), len(here.items)) == (0, 1)

    def test_a_captcha_goes_to_the_errback(self, both):
        plain, here = both("captcha")

        assert plain.items == [{"status": 403}]
        assert here.items == [{"error": "blocked by a CAPTCHA"}]

    def test_an_unreadable_robots_txt_allows_nothing(self, both, web):
        web.pages["/robots.txt"] = Reply(status=500)

        plain, here = both("unreadable_robots_txt")

        assert plain.items == [{"status": 200}]
        assert here.items == [{"error": "robots.txt cannot be read (HTTP 500)"}]

    def test_stored_items_ignore_the_options_of_feeds(self, both):
        plain, here = both("dates_and_serializers")
        seen = "2030-01-02T03:04:05+00:00"

        assert here.feed == plain.feed == [{"seen": seen, "price": "9.50 EUR"}]
        assert here.items == [{"seen": seen, "price": 9.5, "note": "new"}]

    def test_log_file_and_jobdir_are_turned_off(self, both):
        plain, here = both("log_file_and_jobdir")

        assert b"A line of the spider's own" in plain.files["crawl.log"]
        assert ("A line of the spider's own" in here.log, here.files) == (True, {})
        assert (plain.items, here.items) == ([{"has_state": True}], [{"has_state": False}])
