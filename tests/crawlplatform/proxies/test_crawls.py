"""Crawls through real proxies of each scheme, and past dead ones, without a scheduler's checks."""

import json
import secrets
import signal
import time
from contextlib import closing

import pytest

from crawlplatform.proxies.stats import BYTES
from crawlplatform.rules.proxy_tier import Tier
from tests.projects import proxy_spiders
from tests.support.ports import spare_port
from tests.support.proxies import SCHEMES, DeadProxy, curl, dead_proxies, real_proxy, trust_file
from tests.support.runtime import run_spider
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site, page, scripted

pytestmark = [pytest.mark.servers, pytest.mark.long]

ENGINES = ("http", "browser")


@pytest.fixture
def sites(site):
    with closing(Site(https=True)) as secure:
        secure.pages = site.pages
        yield site, secure


@pytest.fixture
def crawl(tmp_path):
    """A request that waits for its download timeout makes the crawl time out, and the test fail."""

    def crawl(urls, proxies, **settings):
        items = run_spider(
            proxy_spiders.__file__,
            "Fetching",
            tmp_path,
            args={"urls": ",".join(urls)},
            settings={"CRAWL_DOMAINS": {"*": {"rate": "100/s"}}, "RETRY_ENABLED": False} | settings,
            CRAWL_PROXIES=",".join(proxies),
            SSL_CERT_FILE=trust_file(tmp_path),
        )
        return {item["url"]: item.get("body") or item["error"] for item in items}

    return crawl


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_pages_and_robots_txt_go_through_the_proxy_and_their_bytes_are_counted(
    crawl, sites, scheme, engine, tmp_path, capsys
):
    text = secrets.token_hex(100_000)
    sites[0].pages |= {"/": scripted('fetch("/data").then(r => r.text()).then(show)')}
    sites[0].pages |= {"/data": Reply(text, headers={"Content-Type": "text/plain"})}
    urls = [site.url + ("/" if engine == "browser" else "/data") for site in sites]
    with real_proxy(scheme) as proxy:
        got = crawl(urls, [f"{proxy.url} tier=residential"], CRAWL_ENGINE=engine, LOG_LEVEL="DEBUG")

        counted = json.loads((tmp_path / "stats.json").read_text())[BYTES[Tier.RESIDENTIAL]]
        assert counted == pytest.approx(proxy.bytes_seen(), rel=0.02)  # checks are not counted
        assert [curl(f"{site.url}/data", proxy.url, tmp_path) for site in sites] == [text] * 2
    assert [text in got[url] for url in urls] == [True, True]
    assert [site.paths()[0] for site in sites] == ["/robots.txt"] * 2
    assert {peer for site in sites for peer in site.peers} == {proxy.exit}
    assert {each["Proxy-Authorization"] for site in sites for _, each, _ in site.hits} == {None}
    assert Tinyproxy.password not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scheme", "engine", "site_number"),
    [("http", "http", 0), ("http", "http", 1), ("socks5", "http", 1), ("https", "browser", 0)],
)
def test_a_job_finds_the_cause_of_each_dead_proxy_and_loses_nothing(
    crawl, sites, scheme, engine, site_number, capsys
):
    site = sites[site_number]
    site.fill(6)
    # Each domain tries one unproven proxy at a time, so the good one comes last.
    with dead_proxies(scheme) as dead, real_proxy(scheme) as good:
        urls = [f"{site.url}/{number}" for number in range(6)]

        got = crawl(urls, [*dead, good.url], CRAWL_ENGINE=engine, ROBOTSTXT_OBEY=False)

    assert [url for url in urls if "<title>" not in got[url]] == []
    log = capsys.readouterr().err
    for url, fault in dead.items():
        assert f"{url.rpartition('@')[2].rpartition('/')[2]} has failed: {fault}" in log
    assert set(site.peers) == {good.exit}


def test_a_silent_proxy_gets_one_request_while_the_others_go_on(crawl, site):
    urls, given_up = [f"{site.url}/{number}" for number in range(20)], []
    with DeadProxy() as silent, Tinyproxy(1) as good:
        site.fill(20, lambda: given_up.append(silent.closed) or page("ok"))

        crawl(urls, [silent.address, good.line], ROBOTSTXT_OBEY=False)

    assert sum(each.startswith(b"GET") for each in silent.requests) == 1
    assert (len(site.hits), given_up[0]) == (20, 0)


def test_a_proxy_that_has_worked_and_then_freezes_is_given_up(crawl, site, capsys):
    with Tinyproxy(1) as frozen, Tinyproxy(2) as good:

        def freeze_on_its_second_request():
            if site.current.peer == frozen.exit and site.peers.count(frozen.exit) == 2:
                frozen.process.send_signal(signal.SIGSTOP)
            return page("ok")

        site.fill(8, freeze_on_its_second_request)
        urls = [f"{site.url}/{number}" for number in range(8)]

        got = crawl(urls, [frozen.line, good.line], CONCURRENT_REQUESTS=1)

    assert list(got.values()) == [page("ok").body] * 8
    assert f"{frozen.port} has failed: it does not answer" in capsys.readouterr().err


def test_a_slow_site_behind_a_good_proxy_gets_its_time(crawl, sites, capsys):
    sites[0].fill(2, lambda: time.sleep(9) or page("slow"))  # a silent proxy is given up after 7
    urls = [f"{site.url}/{number}" for site in sites for number in range(2)]
    with real_proxy("http") as http, real_proxy("socks5") as socks:
        rules = {"*": {"rate": "100/s", "concurrency": 4}}

        got = crawl(urls, [http.url, socks.url], CRAWL_DOMAINS=rules, ROBOTSTXT_OBEY=False)

    assert (list(got.values()), sum(len(site.hits) for site in sites)) == (
        [page("slow").body] * 4,
        4,
    )
    assert "has failed" not in capsys.readouterr().err


def test_a_dead_site_is_not_blamed_on_a_socks_proxy(crawl, capsys):
    urls = [f"{scheme}://127.0.0.1:{spare_port()}/" for scheme in ("https", "http")]
    with real_proxy("socks5h") as proxy:
        got = crawl(urls, [proxy.url], ROBOTSTXT_OBEY=False)

    assert 'the proxy answered "connection refused"' in got[urls[0]]
    assert "has failed" not in capsys.readouterr().err
