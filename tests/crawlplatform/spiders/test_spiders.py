"""The built-in spiders under plain `scrapy crawl`, with no service running."""

import gzip
import json
from datetime import date
from itertools import pairwise

import pytest
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse

from crawlplatform import Task
from crawlplatform.meta import TASK
from crawlplatform.spiders.site import SiteSpider
from demo import catalogue
from demo.cinema import Cinema, showings
from demo.county import County
from demo.shop import RIVAL_PORTS, Shop
from tests.support.cluster import ROOT, run
from tests.support.sites import Reply, Site, page, redirect

pytestmark = pytest.mark.long

MINUTE = 1234
FAST = 'CRAWL_DOMAINS={"*": {"rate": "1000/s"}}'


@pytest.fixture
def shop():
    with Shop(0, clock=lambda: MINUTE * 60) as shop:
        shop.open()
        yield shop
        shop.shutdown()


@pytest.fixture
def crawl(tmp_path):
    def crawl(spider, **arguments):
        output = tmp_path / "out.jsonl"
        options = [word for pair in arguments.items() for word in ("-a", "{}={}".format(*pair))]
        done = run("scrapy", "crawl", spider, *options, "-s", FAST, "-O", output, cwd=ROOT)
        assert done.returncode == 0, done.stderr
        assert "ERROR" not in done.stderr
        crawl.log = done.stderr
        return [json.loads(line) for line in output.read_text().splitlines()]

    return crawl


def urlset(*urls):
    return f"<urlset>{''.join(f'<url><loc>{url}</loc></url>' for url in urls)}</urlset>"


@pytest.mark.servers
def test_each_page_and_item_is_logged_at_the_debug_level(shop):
    options = ("-a", f"url={shop.url}", "-s", FAST, "-L", "DEBUG")

    log = run("scrapy", "crawl", "site", *options, "-a", "depth=0", cwd=ROOT).stderr

    assert "DEBUG: Crawled (200)" in log
    assert "DEBUG: Scraped from" in log


@pytest.mark.servers
def test_shop_gets_every_product_at_its_current_price(crawl, shop):
    found = sorted(
        (i["sku"], i["name"], i["price"], i["in_stock"]) for i in crawl("shop", url=shop.url)
    )

    assert found == [
        (p.sku, p.name, str(p.price(MINUTE)), p.in_stock(MINUTE)) for p in catalogue.PRODUCTS
    ]
    assert any(p.price(MINUTE) != p.price(MINUTE + 1) for p in catalogue.PRODUCTS)


@pytest.mark.parametrize("rival", RIVAL_PORTS)
def test_each_minute_exactly_one_price_at_a_rival_shop_drops_enough_for_the_demos_watch(rival):
    prices = [
        [catalogue.rival_price(product, rival, minute) for product in catalogue.PRODUCTS]
        for minute in range(MINUTE, MINUTE + 75)
    ]

    for before, after in pairwise(prices):
        assert sum(new * 100 <= old * 85 for old, new in zip(before, after, strict=True)) == 1


@pytest.mark.servers
def test_shop_ranks_sponsored_and_organic_results_apart(crawl, shop):
    items = crawl("shop", url=shop.url, search="steel & oak")

    def ranking(sponsored):
        return sorted((i["rank"], i["sku"]) for i in items if i["sponsored"] is sponsored)

    paid = [p.sku for number in (1, 2) for p in catalogue.adverts("steel & oak", number, MINUTE)]
    assert {i["brand"] for i in items} == set(catalogue.BRANDS)
    assert ranking(True) == list(enumerate(paid, 1))
    assert ranking(False) == list(enumerate([p.sku for p in catalogue.search("oak")], 1))


@pytest.mark.servers
def test_site_gives_one_item_per_page_and_stays_on_allowed_urls(crawl, site):
    other = Site()
    away = other.url.replace("127.0.0.1", "localhost")
    site.pages = {
        "/robots.txt": Reply("User-agent: *\nDisallow: /private"),
        "/": page(
            " Home\n page ", "/a#top", "/a", "/?", "/dead", "/private", away, "/out", "/data"
        ),
        "/a": page("A", "/", "/old", "mailto:x@example.com", "http://[bad"),
        "/old": redirect("/a"),
        "/out": redirect(away),
        "/data": Reply(b"\0\1", headers={"Content-Type": "application/octet-stream"}),
    }

    items = crawl("site", url=site.url)
    other.close()

    assert sorted((i["url"].removeprefix(site.url), i["status"], i["title"]) for i in items) == [
        ("/", 200, "Home page"),
        ("/a", 200, "A"),
        ("/data", 200, None),
        ("/dead", 404, None),
    ]
    assert "/private" not in site.paths()
    assert site.paths().count("/robots.txt") == 1
    assert other.hits == []


@pytest.mark.servers
def test_site_gets_past_a_home_page_that_first_redirects_to_itself(crawl, site):
    replies = iter([redirect("/"), page("home", "/", "/back"), page("home again")])
    site.pages = {"/": lambda: next(replies), "/back": redirect("/")}

    assert [item["title"] for item in crawl("site", url=f"{site.url}/")] == ["home"]


@pytest.mark.servers
def test_site_reads_sitemaps_whatever_they_are_served_as(crawl, site):
    index = f"<sitemapindex><sitemap><loc>{site.url}/part</loc></sitemap></sitemapindex>"
    site.pages = {
        "/": page("home"),
        "/robots.txt": Reply(f"Sitemap: {site.url}/map?id=1"),
        "/map?id=1": Reply(index),
        "/part": Reply(gzip.compress(urlset(f"{site.url}/hidden", "file:///etc/hosts").encode())),
        "/hidden": page("hidden"),
    }

    assert [item["title"] for item in crawl("site", url=site.url)] == ["home", "hidden"]


@pytest.mark.servers
def test_site_guesses_the_sitemap_and_keeps_to_its_depth(crawl, site):
    start = site.chain(6)
    site.pages |= {"/sitemap.xml": Reply(urlset(f"{site.url}/x")), "/x": page("x")}

    assert sorted(item["title"] for item in crawl("site", url=start, depth=2)) == [*"012x"]


@pytest.mark.servers
def test_site_spends_its_budget_breadth_first_and_says_that_it_ran_out(crawl, site):
    site.pages = {"/": page("home", "/a", "/b", "/c")}
    site.pages |= {f"/{name}": page(name, f"/{name}/deep") for name in "abc"}

    items = crawl("site", url=site.url, max_pages=4)

    assert sorted(item["title"] for item in items) == ["a", "b", "c", "home"]
    assert "'crawl/budget': 'max_pages = 4'" in crawl.log


@pytest.mark.servers
def test_site_gives_every_page_the_product_fields_and_fills_them_for_a_product(crawl, site):
    kettle = "<title>Shop</title><h1>Kettle</h1><p class=price>1.299,00 €</p><p>SKU: K-17"
    site.pages = {"/": page("home", "/kettle", "/dead"), "/kettle": Reply(kettle)}

    items = crawl("site", url=f"{site.url}/", extract="product")

    empty = dict.fromkeys(["name", "price", "currency", "availability", "sku", "gtin", "brand"])
    found = {"name": "Kettle", "price": "1299.00", "currency": "EUR", "sku": "K-17"}
    assert {item.pop("url").removeprefix(site.url): item for item in items} == {
        "/": {"status": 200, "title": "home", "depth": 0, **empty},
        "/dead": {"status": 404, "title": None, "depth": 1, **empty},
        "/kettle": {"status": 200, "title": "Shop", "depth": 1, **empty, **found},
    }


@pytest.mark.parametrize(
    ("columns", "field"),
    [({}, "price"), ({"extract": ""}, "price"), ({"extract": "page"}, "images")],
)
def test_site_lets_a_task_choose_what_to_extract(columns, field):
    spider = SiteSpider.from_crawler(Crawler(SiteSpider), extract="product", depth="0")
    request = Request("https://example.com", meta={TASK: Task("example.com", columns)})

    [item] = spider.parse_page(HtmlResponse(request.url, request=request), depth=0)

    assert item.keys() & {"price", "images"} == {field}


def test_a_job_that_extracts_no_products_does_not_load_the_extractor():
    code = "import sys, crawlplatform.spiders.site, crawlplatform.spiders.page; print(*sys.modules)"
    loaded = run("python", "-c", code, cwd=ROOT).stdout.split()

    assert "crawlplatform.extract.fields" in loaded
    assert {"price_parser", "crawlplatform.extract.product"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"url": "example.com"}, "url must be"),
        ({"url": "file:///etc/hosts"}, "url must be"),
        ({"url": "https://example.com", "depth": "-1"}, "depth must be"),
        ({"url": "https://example.com", "max_pages": "many"}, "max_pages must be"),
        ({"url": "https://example.com", "extract": "price"}, "extract must be page or product"),
    ],
)
def test_site_names_a_bad_argument(arguments, words):
    with pytest.raises(ValueError, match=words):
        SiteSpider(**arguments)


@pytest.mark.servers
def test_site_reads_a_sitemap_that_a_page_links_to(crawl, site):
    site.pages = {"/": page("home", "/sitemap.xml", "/robots.txt"), "/hidden": page("hidden")}
    site.pages["/sitemap.xml"] = Reply(urlset(f"{site.url}/hidden"))

    assert "hidden" in [item["title"] for item in crawl("site", url=site.url)]


@pytest.mark.servers
def test_cinema_gets_every_showing_with_the_browser(crawl):
    with Cinema(0) as cinema:
        cinema.open()
        items = crawl("cinema", url=cinema.url)
        cinema.shutdown()

    days = sorted({date.fromisoformat(item["starts"][:10]) for item in items})
    assert len(days) == 3
    assert [item["film"] for item in items] == [
        each["film"] for day in days for each in showings(day)
    ]


@pytest.mark.servers
def test_parcels_takes_its_tasks_from_a_file_or_an_argument(crawl):
    with County(0, slowness=0) as county:
        county.open()
        listed = crawl("parcels", url=county.url, tasks="demo/parcels.csv")
        given = crawl("parcels", url=county.url, tasks="02-0001, 02-0001,01-0013")
        county.shutdown()

    assert len({item["id"] for item in listed}) == len(listed) == 56
    assert given == [item for item in listed if item["id"] == "02-0001"]
    assert list(given[0]["taxes"]) == ["2024", "2025", "2026"]


@pytest.mark.servers
def test_site_requests_nothing_out_of_scope_but_its_start_page_and_sitemaps(crawl, site):
    site.pages = {
        "/": page("home", "/docs/a", "/blog", "/docs/old/b", "/docs/moved", "/logo.png"),
        "/sitemap.xml": Reply(urlset(f"{site.url}/docs/listed", f"{site.url}/shop")),
        "/docs/moved": redirect("/elsewhere"),
        **{path: page(path) for path in ("/docs/a", "/docs/listed")},
    }

    items = crawl("site", url=f"{site.url}/", include="/docs/*", exclude="/docs/old/*")

    assert sorted(item["title"] for item in items) == ["/docs/a", "/docs/listed"]
    assert set(site.paths()) == {*site.pages, "/robots.txt"}
