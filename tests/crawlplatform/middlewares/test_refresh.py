import pytest
from scrapy import Request, Spider
from scrapy.crawler import Crawler
from scrapy.http import Response

from crawlplatform.middlewares.refresh import RefreshMiddleware
from crawlplatform.spiders import browser_like

URL = "https://example.com/"


def follow(refresh, *, status=200, passed=(), **headers):
    """Return the URL that is requested next, or None if the spider gets the response."""
    crawler = Crawler(Spider, browser_like.SETTINGS)
    crawler.spider = Spider("test")
    request = Request(URL, meta={"redirect_urls": list(passed)})
    response = Response(URL, status, {"Refresh": refresh, **headers})

    result = RefreshMiddleware.from_crawler(crawler).process_response(request, response)

    return None if result is response else result.url


@pytest.mark.parametrize(("delay", "target"), [(0, f"{URL}new"), (5, f"{URL}new"), (6, None)])
def test_only_a_prompt_refresh_is_followed(delay, target):
    assert follow(f"{delay}; url=/new") == target


@pytest.mark.parametrize("target", ["", "#top", "/earlier", "javascript:go()", "file:///etc/hosts"])
def test_a_refresh_that_leads_back_or_off_the_web_leaves_the_page_as_it_is(target):
    assert follow(f"0; url={target}", passed=[f"{URL}earlier"]) is None


def test_a_page_that_sets_a_cookie_is_reloaded_once():
    cookie = {"Set-Cookie": "seen=1"}

    assert (follow("0", **cookie), follow("0", passed=[URL], **cookie)) == (URL, None)


def test_a_page_that_keeps_reloading_with_a_new_query_is_kept():
    assert follow("5; url=/?t=1") == f"{URL}?t=1"
    assert follow("5; url=/?t=2", passed=[f"{URL}?t=1"]) is None


def test_a_page_is_not_replaced_by_its_download():
    assert follow("1; url=/setup.EXE?mirror=2") is None


def test_an_error_page_is_not_replaced():
    assert follow("0; url=/home", status=404) is None
