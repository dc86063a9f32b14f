"""The login of a pool's proxy reaches that proxy alone, whatever the project's download handler."""

import base64
import json
from contextlib import closing

import pytest
from scrapy.settings.default_settings import USER_AGENT

from tests.projects import handler_spiders
from tests.support.runtime import run_spider
from tests.support.servers import Tinyproxy
from tests.support.sites import Site, page

pytestmark = [pytest.mark.servers, pytest.mark.long]

WAYS = ("scrapy", "copy", "urllib", "aiohttp", "engine")
LOGIN_PARTS = (Tinyproxy.password, "customer", base64.b64encode(b"customer:").decode())


@pytest.fixture
def proxy():
    with Tinyproxy(1) as proxy:
        yield proxy


@pytest.fixture
def sites(site):
    with closing(Site(https=True)) as secure:
        site.pages = secure.pages = {f"/{way}": page(way) for way in WAYS}
        yield site, secure


def crawl(folder, urls, proxies, service="", **settings):
    settings |= {"CRAWL_DOMAINS": {"*": {"rate": "100/s"}}, "RETRY_ENABLED": False}
    return run_spider(
        handler_spiders.__file__,
        "Revealing",
        folder,
        args={"urls": ",".join(urls), "service": service},
        settings=settings,
        CRAWL_PROXIES=",".join(proxies),
        no_proxy="",
        NO_PROXY="",
    )


def urls_of(sites):
    return sorted(f"{site.url}/{way}" for site in sites for way in WAYS)


def test_every_handler_uses_the_proxy_and_none_can_see_its_login(tmp_path, sites, proxy, capsys):
    items = crawl(tmp_path, urls_of(sites), [proxy.line], HTTPCACHE_ENABLED=True)

    assert sorted(item["url"] for item in items) == urls_of(sites)
    assert {peer for site in sites for peer in site.peers} == {proxy.exit}
    sent = [headers for site in sites for _, headers, _ in site.hits]
    assert {headers["Proxy-Authorization"] for headers in sent} == {None}
    log = capsys.readouterr().err
    assert "'proxy': 'http://crawl:" in log
    files = [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert [part for part in LOGIN_PARTS if part in "".join([log, *files])] == []
    assert "without the pool's proxy" not in log


def test_a_service_that_fetches_pages_gets_no_login_and_no_user_agent_of_ours(
    tmp_path, site, proxy, capsys
):
    orders = []
    site.pages["/api"] = lambda: orders.append(site.current.body.decode()) or page("fetched")
    url, api = f"{site.url}/service", f"{site.url}/api"

    items = crawl(tmp_path, [url], [proxy.line], api, ROBOTSTXT_OBEY=False)

    [order] = orders
    headers = json.loads(order)["headers"]
    assert (len(items), [part for part in LOGIN_PARTS if part in order]) == (1, [])
    assert (headers["User-Agent"], "Proxy-Authorization" in headers) == (USER_AGENT, False)
    assert f"fetched {url} without the pool's proxy" in capsys.readouterr().err


def test_a_proxy_that_fails_behind_the_relay_costs_no_retry(tmp_path, sites, proxy):
    urls = [url for url in urls_of(sites) if url.endswith(("urllib", "aiohttp", "engine"))]
    with Tinyproxy(2) as dead:
        dead.kill()

        items = crawl(
            tmp_path, urls, [dead.line, f"{proxy.line}wrong", proxy.line], ROBOTSTXT_OBEY=False
        )

    assert sorted(item["url"] for item in items) == urls


def test_the_relay_works_without_asyncio(tmp_path, sites, proxy):
    urls = [url for url in urls_of(sites) if url.endswith(("urllib", "scrapy"))]
    reactor = "twisted.internet.selectreactor.SelectReactor"

    items = crawl(tmp_path, urls, [proxy.line], TWISTED_REACTOR=reactor)

    assert (len(items), {peer for site in sites for peer in site.peers}) == (4, {proxy.exit})
