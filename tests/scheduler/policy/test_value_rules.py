from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from scheduler.policy import documents
from scheduler.policy.checks import bad_values, has_unchecked_values, unused_rules
from scheduler.policy.fill_rates import FillRates
from scheduler.policy.specs import JobSpec
from tests.support.histories import profile


def spec(**rule):
    return JobSpec(spider="shop", checks={"values": {"offer.price": rule}})


def offers(*values):
    return [{"offer": {"price": value}} for value in values]


@pytest.mark.parametrize(
    ("rule", "good", "bad", "why"),
    [
        ({"min": 0.01}, [0.01, "0.01", "$5", None, " "], "0,00 €", "is under the min of 0.01"),
        ({"max": 5000}, [5000, "1.299,00", [1, 2]], 10**30, "is over the max of 5000"),
        ({"min": 0}, [0], "Call us", "is not a number"),
        ({"min": 0}, [0], True, "is not a number"),
        ({"pattern": r"\d+"}, ["12", 12, ["1", None]], "12a", "does not match the pattern"),
        ({"pattern": ".+"}, ["a"], "a" * 5000, "which is too long for a pattern"),
        ({"one_of": ["EUR", 5, True]}, ["EUR", 5.0, "5.00", True], "eur", "is not in one_of"),
        ({"one_of": [1]}, [1], True, "is not in one_of"),
        ({"one_of": ["a"]}, [["a", "a"]], ["a", "b"], '"b" is not in one_of'),
    ],
    ids=range(9),
)
def test_one_value_that_breaks_a_rule_is_reported(rule, good, bad, why):
    checked = spec(**rule)

    assert bad_values(checked, profile(offers(*good), checked)) == []
    [problem] = bad_values(checked, profile(offers(*good, bad), checked))
    assert problem.startswith("offer.price breaks checks.values in 1 of ")
    assert problem.endswith(f"{why})")


@pytest.mark.parametrize(("wrong", "fails"), [(29, False), (30, True)])
def test_max_wrong_is_a_share_of_the_items_that_have_the_field(wrong, fails):
    checked = spec(min=1, max_wrong=0.29)
    items = offers(*[0] * wrong, *[1] * (100 - wrong), *[None] * 100)

    assert bool(bad_values(checked, profile(items, checked))) == fails


def test_an_example_is_short_and_has_no_control_characters():
    checked = spec(min=1)

    [problem] = bad_values(checked, profile(offers("\0\x9b\ud800\u202e" + "x" * 999), checked))

    assert problem.isprintable()
    assert len(problem) < 150


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"min": 2, "max": 1}, "over max"),
        ({"min": "cheap"}, "valid number"),
        ({"min": True}, "valid number"),
        ({"minimum": 1}, "unknown key 'minimum'"),
        ({"one_of": []}, "at least 1"),
        ({"one_of": [["a"]]}, "one_of takes"),
        ({"pattern": "("}, "the pattern of offer.price: "),
        ({"max_wrong": 5}, "not a share"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rule, cause):
    with pytest.raises(ValidationError, match=cause):
        spec(**rule)


def test_a_pattern_that_runs_out_of_time_fails_the_job_and_is_not_run_again():
    checked, items, seconds = spec(pattern="a+"), offers(*["a" * 2000] * 500), count(0, 0.1)

    slow = profile(items, checked, clock=seconds.__next__)
    slow = profile(items, checked, of=slow, clock=seconds.__next__)

    assert next(seconds) < 1
    assert "takes too long to match" in bad_values(checked, slow)[0]


def test_a_rule_for_a_field_that_no_item_has_gives_a_warning_unless_that_is_expected():
    checked, items = spec(min=1), [{"offer": {"prices": 1}}]
    expecting = JobSpec(spider="shop", checks={"values": {"a": {}}, "fields": {"a": 0}})

    [warning] = unused_rules(checked, profile(items, checked))

    assert warning.endswith("no item has that field (did you mean offer.prices?).")
    assert unused_rules(expecting, profile(items, expecting)) == []


def test_items_that_were_stored_without_the_rules_are_noticed():
    checked = spec(min=1)
    by_old_version = FillRates().updated(offers(0), [])

    assert has_unchecked_values(checked, profile(offers(1), checked, of=by_old_version))
    assert not has_unchecked_values(checked, profile(offers(1), checked))


VALUES = st.lists(st.none() | st.integers(-2, 2) | st.sampled_from(["1", "a", [0, 1]]))


@given(VALUES, VALUES)
def test_replaced_items_no_longer_count(kept, replaced):
    checked = spec(min=0, pattern="[01]")
    both = profile(offers(*kept), checked, of=profile(offers(*replaced), checked))
    stored = documents.load(FillRates, documents.dump(both))

    left = profile(offers(*replaced), checked, of=stored, sign=-1).rules["offer.price"]

    assert left[:2] == profile(offers(*kept), checked).rules["offer.price"][:2]
    assert left.wrong or not left.example
