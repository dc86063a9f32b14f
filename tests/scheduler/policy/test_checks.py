import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.checks import RECENT_RUNS, missing_fields, unusual
from scheduler.policy.fill_rates import MAX_FIELDS, FillRates
from scheduler.policy.run_samples import RunSample
from scheduler.policy.specs import JobSpec
from tests.support.histories import START

PLAIN = JobSpec(spider="shop")


def run(items, *, tasks=1, complete=True, **filled):
    return RunSample(FillRates(items=items, filled=filled), tasks, complete, START)


def spec(**checks):
    return JobSpec(spider="shop", checks=checks)


@pytest.mark.parametrize(
    ("now", "recent", "complaints"),
    [
        (run(100, price=3), [run(100, price=99)], ["price is filled in 3% of items, usually 99%"]),
        (run(100), [run(100, price=100)], ["price is filled in 0% of items, usually 100%"]),
        (run(20), [run(1000)], ["there are 20 items, usually 1,000"]),
        (run(1), [run(1, price=1)] * 5, ["price is filled in 0% of items, usually 100%"]),
        (run(20), [run(1000), run(20, complete=False)], ["there are 20 items, usually 1,000"]),
        (run(600, price=500), [run(1000, price=990)] * 9, []),
        (run(100), [run(100, sale_price=30)] * 9, []),
        (run(1), [run(6), run(7)] * 5, []),
        (run(1), [run(10)] * 30, ["there is 1 item, usually 10"]),
        (run(100), [run(400), *[run(1000)] * 29], ["there are 100 items, usually 1,000"]),
        (run(100, tasks=100), [run(5000, tasks=5000)], []),
        (run(1), [], []),
    ],
)
def test_only_a_large_drop_is_reported(now, recent, complaints):
    assert unusual(PLAIN, now, recent) == complaints


@pytest.mark.parametrize("checks", [{"compare": False}, {"min_items": 1, "fields": {"price": 0}}])
def test_what_has_an_explicit_check_is_not_compared_with_recent_runs(checks):
    assert unusual(spec(**checks), run(20), [run(1000, price=1000)]) == []


@pytest.mark.parametrize("size", [3, 20, 200, 2000])
def test_ordinary_variation_is_never_reported(size):
    """Counts that swing by a fifth, and fields that are filled by chance."""
    chance = random.Random(size)
    for _ in range(20):
        recent = []
        for _ in range(40):
            items = max(1, round(size * chance.uniform(0.8, 1.2)))
            rates = {"price": 0.99, "rating": chance.uniform(0.6, 0.8), "sale": chance.random() / 2}
            filled = {k: sum(chance.random() < p for _ in range(items)) for k, p in rates.items()}
            now = run(items, **filled)
            assert unusual(PLAIN, now, recent[-RECENT_RUNS:]) == []
            recent.append(now)


def test_a_failed_field_check_names_the_field_and_a_likely_typo():
    fill_rates = FillRates(items=1000, filled={"price": 899, "title": 1000})

    assert missing_fields(spec(fields={"price": 0.9, "titel": 1, "title": 1}), fill_rates) == [
        "price is filled in 89% of items, and checks.fields asks for 90%",
        "titel is filled in 0% of items, and checks.fields asks for 100% (did you mean title?)",
    ]


def test_zero_and_false_are_filled_and_blanks_are_not():
    item = {"a": 0, "b": False, "c": " ", "d": [None, ""], "e": None, "offer": {"price": 1}}

    assert FillRates().updated([item], []).filled == {"a": 1, "b": 1, "offer": 1, "offer.price": 1}


def test_a_required_field_is_counted_however_many_other_fields_there_are():
    items = [{f"day{number}": 1} for number in range(2 * MAX_FIELDS)] + [{"price": 1}]

    fill_rates = FillRates().updated(items, ["price"])

    assert (len(fill_rates.filled), fill_rates.filled["price"]) == (MAX_FIELDS, 1)
    assert fill_rates.rate("day599") is None


items = st.lists(st.dictionaries(st.sampled_from("abc"), st.none() | st.integers()))


@given(items, items)
def test_taking_items_away_undoes_counting_them(kept, replaced):
    both = FillRates().updated(kept + replaced, "abc")

    assert both.updated(replaced, "abc", -1) == FillRates().updated(kept, "abc")
