import json
from contextlib import closing

import pytest

from tests.projects import standalone_spiders
from tests.support.runtime import run_spider
from tests.support.servers import Tinyproxy
from tests.support.sites import Reply, Site, page, redirect

pytestmark = [pytest.mark.servers, pytest.mark.long]

FORBIDDEN = "Forbidden by robots.txt"


def crawl(url, tmp_path, meta=(), *, addon=True, settings=(), **env):
    settings = {"ROBOTSTXT_OBEY": True, "CRAWL_DOMAINS": {"*": {"rate": "100/s"}}, **dict(settings)}
    args = {"url": url, "meta": json.dumps(dict(meta))}
    path = standalone_spiders.__file__
    [item] = run_spider(
        path, "WithMeta", tmp_path, args=args, settings=settings, addon=addon, **env
    )
    return item


@pytest.mark.parametrize("setting", ["ROBOTSTXT_USER_AGENT", "USER_AGENT"])
def test_a_bot_that_is_banned_by_name_stays_out_as_under_plain_scrapy(site, tmp_path, setting):
    site.pages = {"/robots.txt": Reply("User-agent: FooBot\nDisallow: /"), "/": page("home")}

    for addon in (False, True):
        item = crawl(f"{site.url}/", tmp_path, addon=addon, settings={setting: "FooBot/1.0"})
        assert item["outcome"] == FORBIDDEN


def test_a_project_that_lists_scrapys_middleware_fetches_robots_txt_once(site, tmp_path):
    site.pages = {"/robots.txt": Reply("User-agent: *\nDisallow: /private"), "/": page("home")}
    listed = {"scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware": 543}

    crawl(f"{site.url}/", tmp_path, settings={"DOWNLOADER_MIDDLEWARES": listed})

    assert [path for path, *_ in site.hits] == ["/robots.txt", "/"]


def test_robots_txt_gets_the_handlers_meta_and_is_announced(site, tmp_path):
    site.pages = {"/robots.txt": Reply("Sitemap: http://a.test/map.xml"), "/": page("home")}

    item = crawl(f"{site.url}/", tmp_path, {"impersonate": "chrome", "splash": {"wait": 1}})

    assert ("impersonate" in item["meta"], "splash" in item["meta"]) == (True, False)
    assert item["sitemaps"] == ["http://a.test/map.xml"]


def test_robots_txt_keeps_the_login_of_the_projects_proxy_after_a_redirect(site, tmp_path):
    with Tinyproxy(1) as proxy, closing(Site()) as other:
        site.pages["/"] = redirect(f"{other.url}/private")
        other.pages = {"/robots.txt": Reply("User-agent: *\nDisallow: /"), "/private": page("no")}
        meta = {"proxy": f"http://customer:{proxy.password}@127.0.0.1:{proxy.port}"}

        assert crawl(f"{site.url}/", tmp_path, meta)["outcome"] == FORBIDDEN

        assert (other.paths(), other.peers) == (["/robots.txt"], [proxy.exit])


def test_a_proxys_407_allows_nothing_and_does_not_affect_other_jobs(site, tmp_path, redis):
    site.pages["/"] = page("home")
    options = {"settings": {"CRAWL_ROBOTS_PATIENCE": 0}, "CRAWL_REDIS_URL": redis.url}
    with closing(Site()) as proxy:
        proxy.pages[f"{site.url}/robots.txt"] = Reply(status=407)

        refused = crawl(f"{site.url}/", tmp_path, {"proxy": proxy.url}, **options)

    assert refused["outcome"] == "robots.txt cannot be read (HTTP 407)"
    assert crawl(f"{site.url}/", tmp_path, **options)["outcome"] == 200
