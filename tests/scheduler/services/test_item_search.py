import json
from datetime import timedelta

import pytest

from scheduler.policy.item_filters import NO_FILTER, ItemFilter
from scheduler.services import item_search, latest
from scheduler.services.item_search import Order
from tests.support.past_runs import add_past_runs
from tests.support.sqlite_steps import counting_steps
from tests.support.windows import products, run_now

pytestmark = pytest.mark.usefixtures("driven_clock")


def fill(driver, **items):
    for name, found in items.items():
        driver.schedule(name, key="sku")
        job = run_now(driver, name, found)
    return job


def search(driver, order=None, offset=0, wanted=NO_FILTER):
    return item_search.search(driver.db, "*", wanted, order, offset)


def test_pages_of_a_sort_have_numbers_then_text_then_blanks(driver, monkeypatch):
    monkeypatch.setattr(item_search, "PAGE_SIZE", 2)
    prices = {"a": ["$1,000.00", None, "ask", 9], "b": ["Call", "20,50 €", 9.0]}
    fill(
        driver,
        **{
            name: [{"sku": sku, "price": price} for sku, price in enumerate(found)]
            for name, found in prices.items()
        },
    )

    def pages(order):
        rows = [row for offset in (0, 2, 4, 6) for row in search(driver, order, offset).rows]
        return [f"{row.schedule}{row.item['sku']}" for row in rows]

    assert pages(Order("price")) == ["a3", "b2", "b1", "a0", "a2", "b0", "a1"]
    assert pages(Order("price", descending=True)) == ["a0", "b1", "a3", "b2", "b0", "a2", "a1"]
    assert pages(Order("_key")) == ["a0", "b0", "a1", "b1", "a2", "b2", "a3"]
    assert pages(None) == ["a0", "a1", "a2", "a3", "b0", "b1", "b2"]


def test_only_a_filter_or_a_sort_reads_past_the_page(driver):
    fill(driver, a=products(300), b=products(300))

    plain, filtered = search(driver), search(driver, wanted=ItemFilter.parse(["sku<100"]))

    assert (plain.read <= 300, plain.stored, plain.is_counted) == (True, 600, False)
    assert (filtered.read, filtered.matched, len(filtered.rows)) == (600, 200, 50)


def test_the_result_says_which_limit_has_cut_it(driver, monkeypatch):
    fill(driver, a=products(1), b=products(1), c=products(1))
    monkeypatch.setattr(item_search, "MAX_SECONDS_FOR_ITEMS", -1)
    monkeypatch.setattr(item_search, "MIN_ITEMS", 1)
    monkeypatch.setattr(latest, "MAX_SCHEDULES", 2)

    page = search(driver, Order("price"))

    assert (page.read, page.cut_at, page.unread_schedules) == (1, "b", 1)


def test_a_large_item_is_kept_short_but_with_its_key_and_its_sorted_field(driver):
    wide = {f"field{number}": "x" * 5000 for number in range(100)}
    fill(driver, a=[wide | {"sku": "k", "offer": {"price": 3}}])

    [row] = search(driver, Order("offer.price")).rows

    assert len(json.dumps(row.item)) < 70_000
    assert (row.item["sku"], row.item["offer.price"]) == ("k", 3)


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_the_table_costs_the_same_after_hundreds_of_runs(driver):
    def cost():
        with counting_steps(driver.db) as steps:
            assert len(search(driver, Order("price")).rows) == 2
        return len(steps)

    job = fill(driver, a=products(2))
    before = cost()

    add_past_runs(driver, job, ((driver.now - timedelta(n), products(1)) for n in range(1, 500)))

    assert cost() < before + 10
