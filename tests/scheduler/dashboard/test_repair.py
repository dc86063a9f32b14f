"""The repair of the practice shop, in Chromium."""

from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from demo.shop import Shop
from tests.support.cluster import Cluster

pytestmark = [pytest.mark.servers, pytest.mark.long]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.with_node_and_projects()


def test_an_admin_applies_a_repair_with_one_tap_and_can_undo_it(cluster, api, tab, new_tab):
    def run():
        return api.wait(api.call("POST", "/api/schedules/prices/run")["id"])

    with Shop(0, clock=lambda: 0) as shop:
        shop.open()
        spec = {"spider": "shop", "args": {"url": shop.url}, "key": "sku", "archive": True}
        api.call("PUT", "/api/schedules/prices", spec | {"cron": "@yearly", "repair": "off"})
        run()
        urlopen(f"{shop.url}/staff/new-look").close()
        failed = run()
        shop.shutdown()

    tab.goto(f"/jobs/{failed['id']}")
    tab.get_by_role("button", name="Find a repair").click()

    row = tab.locator("#repair tbody tr")
    expect(tab.locator("#repair-message")).to_contain_text("The repair is verified.")
    expect(row.locator("code")).to_have_text([".price", ".amount"])
    expect(row).to_contain_text("crawlplatform/spiders/shop.py:")
    expect(tab.locator("#evidence")).to_contain_text("price is filled in 72 of 72 items")
    submitter = new_tab(cluster.urls[0], api.new_token("submit"))
    submitter.goto(f"/jobs/{failed['id']}")
    expect(submitter.locator("#repair-message")).to_be_visible()
    expect(submitter.get_by_role("button", name="Apply and refill")).to_have_count(0)

    tab.get_by_role("button", name="Apply and refill").click()

    expect(tab.locator("#repair-message")).to_contain_text("prices has run on it since")
    expect(tab.locator("#jobs")).to_contain_text("It ran on the repair")
    tab.get_by_role("link", name="Undo repair").click()
    tab.get_by_role("button", name="Undo repair").click()
    expect(tab.locator("#repair h2")).to_contain_text("undone")
