"""A spider may cancel a download at any point, and its domain must go on working."""

import threading

import pytest

from tests.projects import standalone_spiders
from tests.support.runtime import run_spider
from tests.support.sites import Reply, page

pytestmark = [pytest.mark.servers, pytest.mark.long]

REACTORS = {
    "asyncio": {},
    "twisted": {"TWISTED_REACTOR": "twisted.internet.selectreactor.SelectReactor"},
}


def crawl(site, tmp_path, rule, cancel, *, seconds=0.3, settings=(), **env):
    site.fill(10)
    items = run_spider(
        standalone_spiders.__file__,
        "Impatient",
        tmp_path,
        args={"site": site.url, "cancel": cancel, "keep": "/8,/9", "seconds": seconds},
        settings={"CRAWL_DOMAINS": {"*": rule}, "ROBOTSTXT_OBEY": False, **dict(settings)},
        **env,
    )
    assert items == [{"path": path, "status": 200, "clean": True} for path in ("/8", "/9")]


def slow(seconds, reply):
    return lambda: threading.Event().wait(seconds) or reply


@pytest.mark.parametrize("reactor", REACTORS)
def test_requests_that_are_cancelled_while_they_wait_are_never_sent(site, tmp_path, redis, reactor):
    redis.wipe()

    crawl(
        site,
        tmp_path,
        {"rate": "1/s"},
        "/0,/1,/2,/3",
        settings=REACTORS[reactor],
        CRAWL_REDIS_URL=redis.url,
    )

    assert set(site.paths()) <= {"/0", "/8", "/9"}


@pytest.mark.parametrize("reactor", REACTORS)
def test_a_request_that_is_cancelled_in_flight_keeps_its_permit_until_the_site_is_done(
    site, tmp_path, reactor
):
    site.pages["/slow"] = slow(1.5, page("slow"))
    rule = {"rate": "100/s", "concurrency": 1, "headers": {"X-Rule": "1"}}

    crawl(site, tmp_path, rule, "/slow", seconds=0.7, settings=REACTORS[reactor])

    assert site.paths() == ["/slow", "/8", "/9"]
    assert site.times()[1] - site.times()[0] >= 1.5


@pytest.mark.parametrize("reactor", REACTORS)
def test_a_cancelled_fetch_of_robots_txt_is_not_taken_for_the_sites_failure(
    site, tmp_path, reactor
):
    site.pages["/robots.txt"] = slow(0.6, Reply("User-agent: *\nDisallow: /0"))
    settings = {"ROBOTSTXT_OBEY": True, "CRAWL_ROBOTS_PATIENCE": 0, **REACTORS[reactor]}

    crawl(site, tmp_path, {"rate": "100/s"}, "/0,/1", settings=settings)

    assert "/0" not in site.paths()


@pytest.mark.long
def test_a_page_that_is_cancelled_in_the_browser_frees_its_tab_and_permit(site, tmp_path):
    site.pages["/never"] = lambda: site.opened.wait() and page("never")
    settings = {"CRAWL_ENGINE": "browser", "CRAWL_BROWSER_PAGES": 1}

    crawl(
        site,
        tmp_path,
        {"rate": "100/s", "concurrency": 1},
        "/never,/1",
        seconds=4,
        settings=settings,
    )
