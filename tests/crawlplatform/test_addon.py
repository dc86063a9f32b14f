import asyncio

import pytest
from scrapy import Spider
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies

from crawlplatform import Addon
from crawlplatform.engines.browser.setup import PLAYWRIGHT_HANDLER


class Old(Spider):
    name = "any"

    def start_requests(self):
        return ["old"]


class Both(Old):
    def start_requests(self):
        return ["old"]

    async def start(self):
        yield "new"


class OldOnNew(Both):
    def start_requests(self):
        return ["override"]


def first_start_output(cls):
    async def run():
        return await anext(await SpiderMiddlewareManager.from_crawler(crawler).process_start())

    crawler = Crawler(cls, {"SPIDER_MIDDLEWARES_BASE": {}})
    crawler.spider = cls()
    Addon(crawler).update_settings(crawler.settings)
    return asyncio.run(run())


@pytest.mark.parametrize(("cls", "first"), [(Old, "old"), (Both, "new"), (OldOnNew, "override")])
def test_start_requests_is_used_unless_start_is_as_recent(cls, first):
    assert first_start_output(cls) == first


def test_start_requests_may_call_the_one_that_scrapy_used_to_have():
    class Extends(Spider):
        name = "any"
        start_urls = ["https://example.com/"]

        def start_requests(self):
            return (request.replace(priority=7) for request in super().start_requests())

    request = first_start_output(Extends)

    assert (request.url, request.priority) == ("https://example.com/", 7)


def test_a_cookie_does_not_make_scrapy_download_the_suffix_list():
    crawler = Crawler(Old)

    Addon(crawler).update_settings(crawler.settings)

    assert cookies._split_domain.suffix_list_urls == ()
    assert (cookies._is_public_domain("co.uk"), cookies._is_public_domain("a.co.uk")) == (
        True,
        False,
    )


def test_an_earlier_addon_overrides_our_defaults():
    crawler = Crawler(Old)
    crawler.settings.set("CONCURRENT_REQUESTS_PER_DOMAIN", 1, "addon")

    Addon(crawler).update_settings(crawler.settings)

    assert crawler.settings["CONCURRENT_REQUESTS_PER_DOMAIN"] == 1


def test_a_later_addon_can_add_a_handler_to_a_project_that_uses_playwright():
    crawler = Crawler(Old, {"DOWNLOAD_HANDLERS": {"http": PLAYWRIGHT_HANDLER}})

    Addon(crawler).update_settings(crawler.settings)
    crawler.settings["DOWNLOAD_HANDLERS"]["https"] = "service.Handler"

    assert crawler.settings.getdict("DOWNLOAD_HANDLERS") == {"https": "service.Handler"}
