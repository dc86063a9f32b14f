import random
from itertools import islice

import pytest

from tests.support import histories
from tests.support.histories import FAULTS, Schedule


def after(usual, now, *, name="price", runs=6):
    schedule = Schedule()
    for _ in range(runs):
        assert schedule.run([{name: value} for value in usual]) == []
    return schedule.run([{name: value} for value in now])


PRICES = [round(3 * 1.1**number, 2) for number in range(50)]
TEXTS = [f"{price:.2f} €".replace(".", ",") for price in PRICES]
WORDS = [f"{brand} {thing}" for brand in histories.BRANDS[:5] for thing in histories.THINGS]


@pytest.mark.parametrize(
    ("name", "usual", "now", "problem"),
    [
        ("price", TEXTS, ["0.00"] * 50, "is 0 in 100% of items, usually in 0%"),
        ("price", [9.99], [0], "is 0 in 100% of items, usually in 0%"),
        ("price", PRICES, [4.99] * 48 + [1, 2], "is 4.99 in 96% of items, and usually varies"),
        ("title", WORDS, ["Menu"] * 50, 'is "Menu" in 100% of items, and usually varies'),
        ("price", PRICES, TEXTS, "is text with a number in 100% of items, usually a number"),
        ("title", WORDS, [[each] for each in WORDS], "is a list in 100% of items, usually text"),
        (
            "price",
            TEXTS,
            ["Sold out"] * 50,
            'is text without a number in 100% of items ("Sold out"), usually text with a number',
        ),
        (
            "price",
            TEXTS,
            [t.replace(",", "") for t in TEXTS],
            "is about 100 times higher than usual",
        ),
        ("price", [20], [0.2], "is about 100 times lower than usual"),
        ("weight", PRICES, [p * 1000 for p in PRICES], "is about 1,000 times higher than usual"),
    ],
)
def test_the_message_says_what_changed(name, usual, now, problem):
    assert after(usual, now, name=name) == [f"{name} {problem}"]


@pytest.mark.parametrize(
    ("name", "usual", "now"),
    [
        ("price", PRICES, [round(price / 10, 2) for price in PRICES]),
        ("price", PRICES, [round(price) for price in PRICES]),
        ("price", [1, 2, 3, 4, 5], [1] * 5),
        ("in_stock", [True, False] * 25, [False] * 50),
        ("discount", range(50), [20] * 50),
        ("shipping_cost", TEXTS, ["Free"] * 50),
        ("stock", [300], [0]),
        ("stock", [2], [500]),
        ("size", ["2 kg"] * 50, ["Large"] * 50),
        ("title", [f"Model {number}" for number in range(50)], WORDS),
        ("sold_today", [round(price * 50) for price in PRICES], [1, 1, 2, 1, 3] * 10),
        ("seen", [f"2027-01-01T10:00:{s:02}" for s in range(50)], ["2027-01-01T11:00:00"] * 50),
        ("seen", range(1_800_000_000, 1_800_000_050), [1_800_003_600] * 50),
    ],
)
def test_what_a_healthy_site_can_do_is_not_reported(name, usual, now):
    assert after(usual, now, name=name) == []


def test_one_earlier_run_is_enough_for_many_items_but_not_for_one():
    assert after(PRICES, [price * 100 for price in PRICES], runs=1)
    assert not after([5], [500], runs=1)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_in_a_simulated_shop_and_does_not_become_the_standard(fault):
    chance, schedule = random.Random(fault), Schedule()
    shop = histories.steady(chance, 100)
    assert not any(map(schedule.run, islice(shop, 8)))

    assert all(schedule.run(FAULTS[fault](items, chance)) for items in islice(shop, 3))
    assert schedule.run(next(shop)) == []


@pytest.mark.parametrize("size", [2, 40])
@pytest.mark.parametrize("history", histories.HEALTHY)
def test_sales_and_ordinary_change_are_never_reported(history, size):
    schedule = Schedule()

    found = map(schedule.run, islice(history(random.Random(size), size), 120))

    assert list(filter(None, found)) == []


@pytest.mark.parametrize("absent", [None, 0])
@pytest.mark.parametrize(("name", "is_reported"), [("was_price", False), ("unit_price", True)])
def test_a_field_that_came_with_a_long_sale_may_go_with_it(name, is_reported, absent):
    schedule = Schedule()
    plain = [{"price": price, name: absent} for price in PRICES[:20]]
    for items in [plain] * 3 + [[{"price": price / 2, name: price} for price in PRICES[:20]]] * 35:
        assert schedule.run(items) == []

    assert bool(schedule.run(plain)) == is_reported
