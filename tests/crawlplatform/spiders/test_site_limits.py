import pytest
from scrapy import Request
from scrapy.http import Response

from crawlplatform.discovery.scope import SITE
from crawlplatform.meta import BUDGET_STAT, REQUEST_LOST
from crawlplatform.spiders.site import SiteSpider
from tests.support.hostile_pages import MB
from tests.support.runtime import make_context, start_closing
from tests.support.sites import page, sitemap

URL = "https://example.com"


def site_spider(**arguments):
    return SiteSpider.from_crawler(make_context().crawler, url=URL, **arguments)


def response(path, text):
    request = Request(URL + path, meta={SITE: "example.com"})
    headers = {"Content-Type": "text/html; charset=utf-8"}
    return Response(request.url, headers=headers, body=text.encode(), request=request)


def test_a_sitemap_that_is_named_too_late_in_robots_txt_counts_as_lost():
    spider, causes = site_spider(), []
    spider.crawler.signals.connect(lambda cause: causes.append(cause), REQUEST_LOST, weak=False)

    list(spider.parse_robots(response("/robots.txt", f"# {'x' * MB}\nSitemap: /late.xml")))

    assert causes == ["a robots.txt that names sitemaps after its first 1MB"]


def test_later_sitemaps_wait_for_pages_unless_the_user_gave_a_depth():
    robots = response("/robots.txt", "".join(f"Sitemap: /{n}.xml\n" for n in range(11)))

    assert [each.priority for each in site_spider().parse_robots(robots)] == [0] * 10 + [-2]
    assert {each.priority for each in site_spider(depth="2").parse_robots(robots)} == {0}


def test_a_link_that_overtakes_its_sitemap_has_the_sitemaps_depth():
    spider = site_spider(sitemaps="false")
    listed = spider.parse_sitemap(response("/map.xml", sitemap(f"{URL}/a", f"{URL}/b").body))
    next(listed)

    _item, link = spider.parse_page(response("/a", page("a", "/b").body), depth=1)

    assert (link.url, link.cb_kwargs, list(listed)) == (f"{URL}/b", {"depth": 1}, [])


def test_a_page_with_too_many_links_leaves_the_crawl_incomplete(monkeypatch):
    monkeypatch.setattr("crawlplatform.extract.navigation.MAX_LINKS", 1)
    spider = site_spider(sitemaps="false")

    _item, link = spider.parse_page(response("/", page("home", "/a", "/b").body), depth=0)

    assert link.url == f"{URL}/a"
    assert spider.crawler.stats.get_value(BUDGET_STAT) == "links on a page = 1"


@pytest.mark.parametrize(("jobdir", "count"), [(None, 1), ("state", 3)])
def test_closing_cuts_a_long_sitemap_short_unless_a_jobdir_keeps_its_pages(
    monkeypatch, jobdir, count
):
    monkeypatch.setattr("crawlplatform.spiders.site.crawl.MIN_REQUESTS_TO_INTERRUPT", 1)
    context = make_context(JOBDIR=jobdir)
    spider = SiteSpider.from_crawler(context.crawler, url=URL)
    listed = response("/map.xml", sitemap(*(f"{URL}/{name}" for name in "abc")).body)
    start_closing(context)

    assert len(list(spider.parse_sitemap(listed))) == count
