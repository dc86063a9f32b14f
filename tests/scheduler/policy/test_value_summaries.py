import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy import documents
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.specs import JobSpec
from scheduler.policy.value_summaries import MAX_FIELDS, ValueSummary
from tests.support.histories import product, profile

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("\ud800$5"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=3,
)
BATCHES = st.lists(st.lists(st.sampled_from([0, 7, 7, 7.0, "7", "a", None]), max_size=6))


def summary_of(batches):
    total = ValueSummary.of("price", [])
    for batch in batches:
        total = total.plus(ValueSummary.of("price", batch))
    return total


def exact_part(summary):
    return summary.kinds, summary.zeros, summary.log_sum, summary.log_squares


@given(st.lists(JSON, min_size=1))
def test_any_values_are_summarized_and_read_back(values):
    found = profile([{"price": value} for value in [*values, 10**400]])

    assert found.summary("price")
    assert documents.load(FillRates, documents.dump(found)) == found


@given(BATCHES, BATCHES)
def test_the_order_of_batches_and_replaced_items_do_not_matter(kept, replaced):
    left = summary_of(replaced + kept)
    for batch in replaced:
        left = left.plus(ValueSummary.of("price", batch), -1)
    values = [value for batch in kept for value in batch]

    assert exact_part(left) == exact_part(ValueSummary.of("price", values))
    true_counts = {"": 0, "0": values.count(0), "7": values.count(7)}
    true_counts |= {'"7"': values.count("7"), '"a"': values.count("a")}
    assert left.common_count <= true_counts[left.common]


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_a_value_that_nearly_all_items_have_is_found_whatever_comes_first(batch):
    values = [*range(20), *["x" * 50] * 980]

    found = summary_of(values[start : start + batch] for start in range(0, 1000, batch))

    assert found.common_count >= 950
    assert found.common_shown.startswith('"xxx')


def test_long_values_that_begin_alike_are_different_values():
    assert summary_of([f"{'x' * 50}{number}"] for number in range(100)).common_count == 1


def test_an_ordinary_item_shape_takes_under_a_kilobyte():
    chance = random.Random(0)

    assert len(documents.dump(profile([product(chance) for _ in range(2000)]))) < 1000


def test_a_price_is_summarized_however_many_fields_come_before_it():
    found = profile([{f"field{number}": 1 for number in range(100)} | {"price": 1}])

    assert len(found.summaries) == MAX_FIELDS + 1
    assert found.summary("price")


def test_volatile_fields_and_those_with_a_rule_are_not_summarized():
    spec = JobSpec(spider="shop", key="sku", volatile=["seen"], checks={"values": {"price": {}}})

    found = profile([{"sku": 1, "price": 1, "seen": {"at": 1}, "seen_by": 1}], spec)

    assert list(found.summaries) == ["sku", "seen_by"]


def test_a_summary_that_lacks_some_items_is_not_used():
    by_old_version = FillRates().updated([{"price": 5}], [])

    assert profile([{"price": 0}], of=by_old_version).summary("price") is None
