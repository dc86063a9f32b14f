"""Reading across schedules over HTTP and with crawlctl, from a database that is written first."""

import io
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from pyarrow.parquet import read_table

from crawlplatform.errors import ConflictError, InvalidError, NotFoundError
from scheduler.store.database import Database
from scheduler.store.migrations import migrate
from tests.support.cluster import Cluster
from tests.support.store_driver import StoreDriver
from tests.support.windows import run_now

pytestmark = [pytest.mark.servers, pytest.mark.long]

PRICES = {"shop-a": ["$12.00", "$9.50"], "shop-b": ["8,00 €", "11,00 €"], "shop-new": []}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with closing(Database(f"sqlite:///{folder}/crawl.db")) as db:
        migrate(db)
        driver = StoreDriver(db, datetime.now(UTC) - timedelta(hours=1))
        for name, prices in PRICES.items():
            driver.schedule(name, key="sku", paused=True)
            for price in prices:
                run_now(driver, name, [{"sku": "k", "price": price, "brand": "=Acme"}])
    with Cluster(folder) as cluster:
        yield cluster


def test_the_latest_items_come_filtered_in_each_format_and_name_their_gaps(api):
    def get(kind):
        query = {"schedules": "shop-*", "where": ["price<10", "brand~acme"], "format": kind}
        return api.send("GET", "/api/latest", query=query)

    item = json.loads(get("jsonl").data)

    assert (item["_schedule"], item["price"]) == ("shop-a", "$9.50")
    assert read_table(io.BytesIO(get("parquet").data)).to_pylist() == [item]
    assert get("csv").data.decode().split() == [
        "_schedule,_as_of,sku,price,brand",
        f"shop-a,{item['_as_of']},k,$9.50,'=Acme",
    ]
    assert get("csv").headers["Crawl-Gaps"] == "shop-new"
    assert "Crawl-Gaps" not in api.send("GET", "/api/latest?schedules=shop-a,shop-b").headers


def test_a_schedules_changes_and_history_are_those_of_its_newest_good_job(api):
    job = api.get("/api/schedules/shop-a/latest")["id"]

    for path in ("changes", "history?key=k"):
        own, jobs = (
            api.send("GET", f"/api/{each}/{path}") for each in ("schedules/shop-a", f"jobs/{job}")
        )
        assert b"$9.50" in own.data
        assert own.data == jobs.data
        assert own.headers.get("Crawl-Compared-With") == jobs.headers.get("Crawl-Compared-With")
        every = api.send("GET", f"/api/schedules/shop-*/{path}")
        assert (b'"schedule": "shop-b"' in every.data, every.headers["Crawl-Gaps"]) == (
            True,
            "shop-new",
        )
    assert api.lines(f"/api/jobs/{job}/export", where="price>10") == []


@pytest.mark.parametrize(
    ("path", "error", "cause"),
    [
        ("latest?schedules=x*", NotFoundError, "no schedule matches"),
        ("latest?schedules=", InvalidError, "give a name"),
        ("latest?where=price", InvalidError, "is not a condition"),
        ("latest?strict=true", ConflictError, "shop-new: None of its jobs"),
        ("schedules/shop-new/changes", ConflictError, "has succeeded yet"),
        ("schedules/shop-a/history?key=a&key=b", InvalidError, "one value for each of sku"),
        ("schedules/shop-*/feed", InvalidError, "a feed takes no glob"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, path, error, cause):
    with pytest.raises(error, match=cause):
        api.get(f"/api/{path}")


def test_crawlctl_reads_a_glob_and_says_what_it_lacks(cluster):
    latest = cluster.crawlctl("latest", "shop-*", "--where", "price>10")
    export = cluster.crawlctl("export", "shop-?", "--where", "price>10")
    changes = cluster.crawlctl("changes", "shop-*")
    history = cluster.crawlctl("history", "shop-*", "k", "--json")

    assert json.loads(latest.stdout)["price"] == "11,00 €"
    assert [json.loads(line)["price"] for line in export.stdout.splitlines()] == [
        "$12.00",
        "11,00 €",
    ]
    assert changes.stdout.splitlines()[0] == "shop-a  changed  k  price: $12.00 -> $9.50"
    results = json.loads(history.stdout)["results"]
    assert [each["schedule"] for each in results] == ["shop-a"] * 2 + ["shop-b"] * 2
    for result in (latest, changes, history):
        assert "shop-new" in result.stderr
        assert "None of its jobs has succeeded yet" in result.stderr
