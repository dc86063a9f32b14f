"""Contract tests: each names a private part of a library, and fails if an update changes it."""

import time
from contextlib import closing

import pytest
from scrapy import signals
from scrapy.crawler import Crawler
from scrapy_redis.spiders import RedisSpider

from crawlplatform import scrapy_internals
from crawlplatform.cluster.connection import Connection
from tests.projects import contract_spiders
from tests.support.odd_replies import CHUNKED, TRUNCATED, raw
from tests.support.raw_site import RawSite
from tests.support.runtime import run_spider
from tests.support.sites import Handler, Reply, Site, page, sitemap

pytestmark = pytest.mark.servers

EXPECTED = {
    "hook_media_pipeline": [["Request", "SpiderInfo", "item"], ["str", "BytesIO"], "files"],
    "component_without_library": [True],
    "add_scraper_room": [True, False],
    "set_selector": ["stand-in", "0"],
    "pause_bodies_over": [10**6, True, 10**6],
    "is_closing": False,
    "wake_engine": True,
    "add_concurrency": [False, True],
    "downloader_slot": [1, 0, 0, True],
    "cancelled_downloads": [True, True, False],
    "hooks": [
        ["direct_downloads", "Request"],
        ["downloader_middlewares", "method", "Request"],
        ["downloader_middlewares", "method", "Request"],
        ["downloader_output", "HtmlResponse", "Request"],
        ["callbacks", "HtmlResponse", "Request"],
        ["spider_output", "Request", "HtmlResponse"],
    ],
    "hook_download_handlers": [True],
    "hook_http11_requests": "1",
    "metered_pool": [True, True],
    "proxy_from_environment": True,
    "tunnel_errors": [True, True],
    "split_cookie_domains_with": ["127.0.0.1"],
    "keep_cookie_bytes": "town=K\xf6ln",
    "read_replies_tolerantly": [
        "ab",
        "HTTP/1.1",
        ["partial", "truncated"],
        "ResponseDataLossError",
    ],
    "wrap_tls_policy": True,
    "restore_start_requests": ["http://listed.test/"],
    "start_playwright": [True, True],
    "lift_playwright_context_limit": [True, False],
}


class RefusingTunnels(Handler):
    def do_CONNECT(self):  # noqa: N802
        self.send_error(407)


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    with closing(Site()) as site, closing(RawSite()) as odd:  # the first is also the proxy
        odd.replies = {
            "/odd": raw(b"A b: c", CHUNKED, body=b"1 \na\n1\nb\n0\n\n"),
            "/reset": TRUNCATED["cut-by-reset"],
            "/cut": TRUNCATED["cut-chunk"],
        }
        site.RequestHandlerClass = RefusingTunnels
        site.fill(2)
        site.pages |= {
            "/slow": lambda: time.sleep(0.3) or page("slow"),
            "/large": Reply(bytes(10**6)),
            "/cookie": Reply(headers={"Set-Cookie": "a=1; Domain=127.0.0.1"}),
            f"{site.url}/hooked": lambda: Reply(site.current.headers["X-Hook"]),
            "/latin-cookie": Reply(headers={"Set-Cookie": "town=K\xf6ln"}),
            "/sitemap.xml": sitemap("http://listed.test/"),
        }
        proxy = {"http_proxy": site.url, "https_proxy": site.url, "no_proxy": "127.0.0.1"}
        folder, args = tmp_path_factory.mktemp("probes"), {"site": site.url, "raw": odd.url}
        items = run_spider(
            contract_spiders.__file__, "Probes", folder, args=args, addon=False, **proxy
        )
        yield {item["name"]: item["saw"] for item in items} | {"paths": site.paths()}


@pytest.mark.parametrize("name", EXPECTED)
def test_private_part(probes, name):
    assert probes[name] == EXPECTED[name]


def test_scrapy_unqueue_download(probes):
    assert ("/slow" in probes["paths"], "/unsent" in probes["paths"]) == (True, False)


def test_scrapy_start_and_log_records(tmp_path, capsys):
    settings = {"MAIL_PASS": "hunter2"}

    items = run_spider(
        contract_spiders.__file__, "OwnStart", tmp_path, settings=settings, addon=False
    )

    log = capsys.readouterr().err
    assert items == [{"from": "start"}], "skip_start, start_output or process_start_item"
    for source in scrapy_internals.ErrorSource:
        assert f"source: {source.name}" in log, "source_of_error"
    assert ("'MAIL_PASS': '***'" in log, "hunter2" in log) == (True, False), "mask_logged_settings"


def test_scrapy_redis_stop_popping_start_urls(redis):
    client = Connection(redis.url).redis
    client.rpush("any:start_urls", '{"url": "https://example.com/"}')
    crawler = Crawler(RedisSpider, {"REDIS_URL": redis.url})
    spider = RedisSpider.from_crawler(crawler, name="any")

    scrapy_internals.stop_popping_start_urls(crawler, spider)

    assert list(spider.next_requests()) == []
    assert crawler.signals.send_catch_log(signals.spider_idle, spider=spider) == []
    assert client.llen("any:start_urls") == 1


def test_scrapy_playwright_config(probes):
    """Chromium sets these fields. If one were renamed, setting it would silently do nothing."""
    assert set(probes["playwright_config"]) >= {
        "launch_options",
        "max_pages_per_context",
        "navigation_timeout_ms",
        "restart_disconnected_browser",
        "startup_context_kwargs",
        "target_closed_max_retries",
        "use_threaded_loop",
    }
