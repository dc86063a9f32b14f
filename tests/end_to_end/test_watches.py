"""A price drop, from the shop to the channel, crawlctl and the dashboard."""

import json
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest
from sqlalchemy import func, select

from demo.shop import Shop
from scheduler.local.eggs import built_in_egg
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from scheduler.store.tables import ItemChangeRow
from tests.support.cluster import ROOT, Cluster
from tests.support.dashboard_client import logged_in
from tests.support.sites import Reply
from tests.support.store_driver import StoreDriver
from tests.support.waiting import until
from tests.support.windows import products, queue_now

pytestmark = [pytest.mark.servers, pytest.mark.long]


class MarkupShop(Shop):
    """A shop whose prices stand still, and whose Copper Kettle has markup in its name."""

    def __init__(self):
        super().__init__(0, lambda: 0, rival="north")

    def page(self, path, query):
        found = super().page(path, query)
        return found and (found[0], found[1].replace("Copper Kettle", "&lt;i&gt;@here Kettle"))


@pytest.fixture
def shop():
    with MarkupShop() as shop:
        shop.open()
        yield shop
        shop.shutdown()


def file_of_the_guide(shop_url, hook):
    """The guide's crawl.toml, with a channel and a webhook, and run only by hand."""
    guide = (ROOT / "docs/guides/watch-prices.md").read_text(encoding="utf-8")
    text = re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1]
    text = text.replace('"10%"', '"10%", channel = "PRICE_ALERTS"')
    return text.replace("http://127.0.0.1:8804", shop_url) + f'paused = true\non_finish = "{hook}"'


def test_a_price_drop_reaches_its_channel_and_counts_as_nothing_broken(
    tmp_path, shop, receiver, site
):
    webhooks = []
    site.pages["/hook"] = lambda: webhooks.append(json.loads(site.current.body)) or Reply()
    (tmp_path / "crawl.toml").write_text(file_of_the_guide(shop.url, f"{site.url}/hook"))
    with Cluster(tmp_path, CRAWL_LOW_DISK="1MB") as cluster:
        api = cluster.api
        cluster.add_node("node-1")
        api.deploy("crawlplatform", built_in_egg())
        api.call(
            "PUT", "/api/projects/crawlplatform/secrets/PRICE_ALERTS", {"value": receiver.hook}
        )
        assert cluster.crawlctl("apply").returncode == 0

        for percent in (0, 40):
            urlopen(f"{shop.url}/staff/discount?sku=P0003&percent={percent}").close()
            api.wait(api.call("POST", "/api/schedules/kettles-north/run")["id"])
        [item] = receiver.wait("open", kind="watch")["items"]
        until(lambda: len(webhooks) == 2)

        listed = cluster.crawlctl("alerts").stdout
        visitor = logged_in(cluster.urls[0], cluster.token)
        page, overview = visitor.read("/alerts"), visitor.read("/")
        answers = json.dumps([api.all("/api/alerts"), api.all("/api/schedules")])

    assert (item["url"], item["fields"][0]["percent"]) == (f"{shop.url}/product/P0003", -40)
    assert item["chart"] == f"{cluster.urls[0]}/data/kettles-north/item?key=P0003"
    assert not any("@here" in each["title"] + each["text"] for each in receiver.received)
    assert webhooks[1]["changes"] == {"new": 0, "changed": 1, "gone": 0}
    assert "(watch)  kettles-north: price fell by 10% or more for 1 item" in listed
    assert 'item?key=P0003">&lt;i&gt;@here Kettle (P0003)</a>' in page
    assert "No alert is open" in page
    assert "price fell" not in overview
    assert "s3cret" not in answers + page + listed + cluster.schedulers[0].log.read_text()


@pytest.mark.long
def test_leaders_killed_in_mid_comparison_leave_each_row_and_the_alert_once(
    tmp_path, postgresql, receiver
):
    count, url = 30_000, postgresql.new_database()
    migrate(db := Database(url))
    driver = StoreDriver(db, datetime.now(UTC) - timedelta(minutes=1))
    driver.schedule(key="sku", cron="@yearly", watch=[{"field": "price", "drops": 1}])
    for price in ("9", "5"):
        driver.pass_time(seconds=1)
        queue_now(driver, "s")
        running, lines = driver.start(), list(map(json.dumps, products(count, price)))
        for first in range(0, count, 2000):
            running.send(first, *lines[first : first + 2000])
        running.report(items=count)
        running.exit(code=0)

    def stored():
        with db.read() as tx:
            keys = func.count(ItemChangeRow.key.distinct())
            return tuple(tx.execute(select(func.count(), keys)).one())

    env = {"CRAWL_DATABASE_URL": url, "CRAWL_ALERT_URLS": receiver.hook}
    with closing(db), Cluster(tmp_path, **env) as cluster:
        for _ in range(2):
            before = stored()
            until(lambda before=before: stored() > before)
            cluster.schedulers[0].kill()
            assert stored() < (count, count)
            cluster.schedulers[0].start()
        # The scheduler compacts both jobs meanwhile, which takes minutes on a busy machine.
        until(lambda: stored() == (count, count), seconds=600)
        event = receiver.wait("open", kind="watch")

        assert stored() == (count, count)
        assert [each["count"] for each in cluster.api.all("/api/alerts", is_watch=True)] == [count]
        assert receiver.alerts(kind="watch") == [event]
