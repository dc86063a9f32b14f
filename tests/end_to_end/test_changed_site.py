"""Follows the guide to a site that has changed its markup, using crawlctl."""

import csv
import io
import json
import shlex
from urllib.request import urlopen

import pytest
from pyarrow.parquet import read_table

from demo.catalogue import PRODUCTS
from demo.shop import Shop
from scheduler.local.eggs import built_in_egg
from tests.support.cluster import ROOT, Cluster, run
from tests.support.eggs import unzipped, zipped
from tests.support.waiting import until

pytestmark = [pytest.mark.servers, pytest.mark.long]

SPIDER = "crawlplatform/spiders/shop.py"
PRODUCT = next(each for each in PRODUCTS if len({each.price(minute) for minute in (0, 1, 2)}) == 3)
PRICES = [str(PRODUCT.price(minute)) for minute in range(4)]


class CountingShop(Shop):
    """A shop that counts its requests, and whose clock the test sets."""

    def __init__(self):
        super().__init__(0, lambda: 60 * self.minute)
        self.minute = self.hits = 0

    def page(self, path, query):
        self.hits += 1
        return super().page(path, query)


@pytest.fixture
def shop():
    with CountingShop() as shop:
        shop.open()
        yield shop
        shop.shutdown()


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.add_node("node-1")
        cluster.api.deploy("crawlplatform", built_in_egg())
        yield cluster


def egg_with_price_selector(selector, folder):
    files = unzipped(built_in_egg())
    files[SPIDER] = files[SPIDER].replace(b'".price"', f'"{selector}"'.encode())
    (path := folder / "shop.egg").write_bytes(zipped(files))
    return path


def next_window(api, shop, minute):
    """Set the shop's clock to ``minute``, let the schedule run, and return the new job."""
    shop.minute, before = minute, len(api.all("/api/jobs", schedule="prices"))
    api.call("POST", "/api/schedules/prices/resume")
    until(lambda: len(api.all("/api/jobs", schedule="prices")) > before)
    api.call("POST", "/api/schedules/prices/pause")
    return [api.wait(job["id"]) for job in api.all("/api/jobs", schedule="prices")[::-1]][before]


def distinct(values):
    return list(dict.fromkeys(values))


def test_a_shop_changes_its_markup_and_no_hour_is_lost(cluster, shop, tmp_path):
    api = cluster.api

    def crawlctl(*words, code=0):
        done = cluster.crawlctl(*words)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + (done.stderr if code else "")

    spec = {"spider": "shop", "args": {"url": shop.url}, "key": "sku", "archive": True}
    api.call("PUT", "/api/schedules/prices", spec | {"every": "2s", "paused": True})

    # A price changes.
    next_window(api, shop, 0)
    second = next_window(api, shop, 1)
    change = f"changed  {PRODUCT.sku}  price: {PRICES[0]} -> {PRICES[1]}"
    assert change in crawlctl("changes", second["id"]).splitlines()

    # The markup changes, and the next jobs fail, naming the field.
    urlopen(f"{shop.url}/staff/new-look").close()
    broken = [next_window(api, shop, minute) for minute in (2, 3)]
    for job in broken:
        assert (job["state"], len(job["attempts"])) == ("failed", 1)
        assert job["message"].startswith("price is filled in 0% of items, usually 100%.")
    hits = shop.hits

    # A wrong fix is refused, and the right one is deployed.
    deploy = ("deploy", "--verify", "-p", "crawlplatform", "-v")
    refusal = crawlctl(*deploy, "wrong", egg_with_price_selector(".cost", tmp_path), code=1)
    assert "price is filled in 0%" in refusal
    assert [each["version"] for each in api.all("/api/projects")] == ["1"]
    assert "is active" in crawlctl(
        *deploy, "fixed", egg_with_price_selector(".price, .amount", tmp_path)
    )

    # The lost windows are refilled.
    crawlctl("replay", "--schedule", "prices", "--failed", "--since", "1h", "--wait")
    windows = {each["planned_at"]: each for each in api.all("/api/coverage/prices")}
    for job in broken:
        refill = windows[job["planned_at"]]
        assert (refill["outcome"], refill["items"]) == ("complete", len(PRODUCTS))
        assert api.job(refill["job"])["replay_of"] == job["id"]
    history = crawlctl("history", "prices", PRODUCT.sku, "-f", "price").splitlines()[1:]
    assert distinct(line.split()[-1] for line in history) == distinct(PRICES)

    # The items can be exported.
    since = second["planned_at"]
    rows = csv.DictReader(
        io.StringIO(crawlctl("export", "prices", "--format", "csv", "--since", since))
    )
    own = [(row["_as_of"], row["price"]) for row in rows if row["sku"] == PRODUCT.sku]
    assert {(broken[0]["planned_at"], PRICES[2]), (since, PRICES[1])} <= set(own)
    assert min(own)[0] == since
    crawlctl("export", second["id"], "-o", tmp_path / "prices.parquet")
    assert read_table(tmp_path / "prices.parquet").to_pylist() == api.items(second["id"])

    # The archived pages can be downloaded and replayed locally.
    _, *command = shlex.split(crawlctl("pull", second["id"]).splitlines()[-1])
    run("scrapy", *command, "-O", tmp_path / "local.json", cwd=ROOT)
    local = json.loads((tmp_path / "local.json").read_text())
    assert sorted(map(str, local)) == sorted(map(str, api.items(second["id"])))

    assert shop.hits == hits
