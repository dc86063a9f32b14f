"""One key over time, and in other schedules."""

from datetime import timedelta
from itertools import chain

import pytest

from crawlplatform.errors import ConflictError, NotFoundError
from scheduler.services import item_details, timelines
from scheduler.store.results import item_history
from scheduler.store.schedules import schedules
from tests.support.windows import LOSS, products, run_now, window

pytestmark = pytest.mark.usefixtures("driven_clock")


def read(driver, name="s", key="1", since=None, compare=None):
    return item_details.read(driver.db, name, [key], since, compare)


def prices(timeline):
    return [each.absence or each.numbers["price"] for each in timeline.samples]


def test_every_run_without_the_item_is_a_gap_with_its_cause(driver):
    driver.schedule(key="sku", checks={"compare": False})
    window(driver, products(1))
    window(driver, products(2, "$5"))
    window(driver, [])
    window(driver, products(1), **LOSS)
    driver.pass_time(hours=1)  # no scheduler runs in this window
    window(driver, products(2, "$4"))
    window(driver, products(1))
    window(driver, products(2, "$4"))
    driver.pass_time(minutes=1)
    driver.do(schedules.set_paused, "s", paused=True)

    timeline = read(driver).timeline

    assert prices(timeline) == [5, "no data", "missing", "no data", 4, "gone", 4, "paused"]
    assert [(each.kind, each.fields) for each in timeline.events[:4]] == [
        ("paused", None),
        ("new", None),
        ("gone", None),
        ("changed", {"price": ["$5", "$4"]}),
    ]
    assert prices(read(driver, since=driver.now - timedelta(minutes=5)).timeline) == [4, "paused"]


def test_a_job_that_still_runs_is_no_gap(driver):
    driver.schedule(key="sku")
    window(driver, products(2))
    driver.pass_time(hours=1)
    driver.cron()

    assert prices(read(driver).timeline) == [1]


def test_limits_keep_the_newest_runs_and_say_so(driver, monkeypatch):
    driver.schedule(key="sku")
    jobs = [window(driver, products(2, price)) for price in "123"]
    monkeypatch.setattr(timelines, "MAX_RUNS", 2)
    few = read(driver).timeline
    monkeypatch.setattr(timelines, "MAX_SECONDS", -1)
    history = item_history.read
    monkeypatch.setattr(item_history, "read", lambda *given: zip(chain(*history(*given))))
    slow = read(driver)

    assert (prices(few), few.has_earlier_runs, few.cut_at) == ([2, 3], True, None)
    assert (prices(slow.timeline), slow.timeline.cut_at) == ([2], jobs[1].as_of)
    assert (slow.item["price"], slow.as_of) == ("3", jobs[2].as_of)


def test_peers_have_the_same_key_and_only_those_in_its_currency_are_compared(driver, monkeypatch):
    shops = {
        "shop-a": ("sku", {"sku": 1, "price": 1, "currency": "EUR"}),
        "shop-b": ("sku", {"sku": "1", "price": 2}),
        "shop-usd": ("sku", {"sku": 1, "price": 3, "currency": "USD"}),
        "other": ("sku", {"sku": 1, "price": 4, "currency": "EUR"}),
        "shop-without": ("sku", {"sku": 2, "price": 5}),
        "shop-by-id": ("id", {"id": 1, "sku": 1, "price": 6}),
    }
    monkeypatch.setattr(item_details, "MAX_SECONDS_FOR_TIMELINES", 600)
    for name, (key, item) in shops.items():
        driver.schedule(name, key=key, volatile=["sku"] if key == "id" else [])
        run_now(driver, name, [item])

    def peers(**options):
        found = read(driver, "shop-a", **options).peers
        return {each.schedule: each.timeline and prices(each.timeline) for each in found}

    assert peers() == {"shop-b": [2], "shop-usd": None, "other": [4]}
    assert peers(compare=["other"]) == {"shop-b": None, "shop-usd": None, "other": [4]}
    monkeypatch.setattr(item_details, "MAX_PEERS", 1)
    assert (peers(), read(driver, "shop-a").unsearched) == ({"shop-b": [2]}, 4)


def test_an_unknown_key_and_a_schedule_without_a_key_are_errors(driver):
    for name, key in (("s", "sku"), ("plain", None)):
        driver.schedule(name, key=key)
        run_now(driver, name, products(1))

    with pytest.raises(NotFoundError, match="the key 'x' is not in the data of s"):
        read(driver, key="x")
    with pytest.raises(ConflictError, match="plain has no key"):
        read(driver, "plain")
