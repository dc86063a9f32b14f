"""The Data pages in Chromium, on a database that is written before the scheduler starts."""

import csv
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.cluster import Cluster
from tests.support.dashboard_client import DashboardClient, logged_in
from tests.support.past_runs import add_past_runs
from tests.support.store_driver import StoreDriver
from tests.support.windows import products, run_now

pytestmark = [pytest.mark.servers, pytest.mark.long]

PHONE = {"viewport": {"width": 390, "height": 800}}
MARKUP = '"><img src=x onerror=alert(1)></title></svg>&key=1#'
ODD_ITEMS = [
    {"sku": MARKUP, "size": "", "name": MARKUP, MARKUP: 5, "url": "javascript:alert(1)"},
    {"sku": "nul \0 \ud800", "size": {"a": [1]}, "name": "x" * 9000, "price": 10**400},
    {"name": "It has no key"},
]


def catalogue(price):
    kettle = {"sku": "K1", "name": "Steel kettle", "price": f"${price:,.2f}", "stock": 3}
    return [kettle, *({"sku": f"T{n}", "name": "Toaster", "price": f"${n}.00"} for n in range(70))]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with closing(Database(f"sqlite:///{folder}/crawl.db")) as db:
        migrate(db)
        driver = StoreDriver(db, datetime.now(UTC) - timedelta(hours=1))
        for name, price in (("shop-north", 1000), ("shop-south", 900)):
            driver.schedule(name, key="sku", cron="@yearly")
            job = run_now(driver, name, catalogue(price))
            past = {1: catalogue(1200)[:1], 2: [], 3: catalogue(1300)[:1], 60: catalogue(5)[:1]}
            add_past_runs(driver, job, ((driver.now - timedelta(n), past[n]) for n in past))
        for name, key in (("odd", ["sku", "size"]), ("many", None), ("shop-new", "sku")):
            driver.schedule(name, key=key, cron="@yearly")
        run_now(driver, "odd", ODD_ITEMS)
        run_now(driver, "many", products(1001))
    with Cluster(folder) as cluster:
        yield cluster


def press(tab, role, name):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name, exact=True).click()


def keys(tab):
    return tab.locator("#list tbody th").all_inner_texts()


def test_items_are_searched_filtered_sorted_and_downloaded(tab):
    press(tab, "link", "Data")
    tab.get_by_label("Schedules").fill("shop-*")
    tab.get_by_label("Search").fill("toaster")
    for condition in ("price>=9", "price<40"):
        tab.get_by_label("Add a filter").fill(condition)
        press(tab, "button", "Show")
    press(tab, "link", "price")
    press(tab, "link", "price")

    expect(tab.locator("#count")).to_have_text("1 to 50 of 62 items in 3 schedules")
    expect(tab.locator("#gaps")).to_contain_text("shop-new: None of its jobs has succeeded yet.")
    assert keys(tab)[:3] == ["T39", "T39", "T38"]
    press(tab, "link", "Next")
    assert keys(tab)[-3:] == ["T10", "T9", "T9"]

    press(tab, "link", "Remove the filter price<40")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["_schedule"], rows[0]["sku"]) == (122, "shop-north", "T9")


def test_a_key_leads_to_its_chart_and_to_other_shops_on_a_phone(cluster, new_tab):
    tab = new_tab(cluster.urls[0], cluster.token, **PHONE)
    tab.goto("/data?schedules=shop-north&search=kettle")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    press(tab, "link", "K1")

    chart = tab.get_by_role("img", name="price over time, from 1,000 to 1,300, with gaps")
    assert chart.locator(".series-0").first.get_attribute("d").count("M") == 2
    assert chart.locator(".gap").bounding_box()["width"] > 50
    expect(tab.locator("#peers tbody tr").first).to_contain_text("-10.0%")
    expect(tab.locator("#events")).to_contain_text("price $1,200.00 → $1,000.00")
    assert tab.evaluate("document.documentElement.scrollWidth") == 390

    expect(chart.locator(".series-1")).to_have_count(2)
    press(tab, "link", "Hide shop-south")
    press(tab, "link", "Year")
    expect(tab.get_by_role("img", name="price over time, from 5 to 1,300")).to_be_visible()
    expect(tab.locator(".series-1")).to_have_count(0)
    press(tab, "link", "Compare stock")
    expect(tab.locator("#peers thead")).to_contain_text("stock")
    press(tab, "link", "shop-south")
    assert tab.url.endswith("/data/shop-south/item?key=K1")


def test_scraped_text_stays_text_in_the_table_and_the_chart(tab):
    tab.goto("/data?schedules=odd&sort=price")
    expect(tab.locator("#list tbody tr")).to_have_count(3)
    expect(tab.locator("#list tbody a")).to_have_count(1)
    expect(tab.locator("main img")).to_have_count(0)
    with tab.expect_navigation():
        tab.locator("#list tbody a").click()

    expect(tab.locator("h1")).to_contain_text(MARKUP)
    expect(tab.locator(".plot h2")).to_contain_text(MARKUP)
    expect(tab.locator("main img, #fields a")).to_have_count(0)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/data?where=price", 422, "is not a condition"),
        ("/data?schedules=x*", 404, "No schedule matches"),
        ("/data?where=prize<1", 200, "No item has a value for prize."),
        ("/data?schedules=many&cursor=950", 200, "The pages end after 1,000 items."),
        ("/data/shop-north/item?key=x", 404, "is not in the data of shop-north"),
        ("/data/shop-north/item?key=a&key=b", 422, "one value for each of sku"),
        ("/data/many/item?key=1", 409, "has no key"),
        ("/data/shop-new/item?key=1", 409, "has succeeded yet"),
    ],
)
def test_a_page_says_what_is_wrong_or_left_out(cluster, path, status, words):
    reply = logged_in(cluster.urls[0], cluster.token).get(path)

    assert (reply.status, words in reply.data.decode()) == (status, True)


def test_the_pages_and_their_download_need_a_login(cluster):
    for path in ("/data", "/data/export", "/data/shop-north/item?key=K1"):
        assert DashboardClient(cluster.urls[0]).get(path).status == 303
