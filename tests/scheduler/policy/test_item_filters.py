import json
from contextlib import suppress

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from crawlplatform.errors import InvalidError
from scheduler.policy.item_filters import ItemFilter

ITEM = {
    "sku": "007",
    "name": 'Große "Kettle"',
    "price": "1.299,00 €",
    "stock": 12,
    "sale": False,
    "note": " ",
    "tags": ["steel", 2],
    "offer": {"seller": "Acme", "until": "2027-02-01T09:00:00+01:00"},
    "url": "https://a.example/?q=1",
}


def passes(*where, search="", item=ITEM, ascii_only=False):
    line = json.dumps(item, ensure_ascii=ascii_only)
    return ItemFilter.parse(where, search).select([line], {"_schedule": "north"}) == [line]


@pytest.mark.parametrize(
    ("holds", "fails"),
    [
        ("price<1300", "price<1299"),
        ("price<=1299", "price>1299"),
        ("price >= $1,299", "price>=1299.01"),
        ("price=1299", "price!=1299.0"),
        ("stock==12.0", "stock=1"),
        ("sku=007", "sku=7"),
        ("offer.seller=Acme", "offer.seller=acme"),
        ("name~GROSSE", "name!~kettle"),
        ("sale=false", "sale=0"),
        ("sale!=", "sale<1"),
        ("note=", "name="),
        ("absent=null", "absent<1"),
        ("absent!=1", "absent~null"),
        ("tags=steel", "tags!=steel"),
        ("tags>1", "tags>2"),
        ("offer.until>2027-02-01", "offer.until>2027-02-01T08:00"),
        ("url=https://a.example/?q=1", "name>2027-02-01"),
        ("_schedule=north", "_schedule=south"),
    ],
)
def test_conditions(holds, fails):
    assert passes(holds)
    assert not passes(fails)
    assert not passes(holds, fails)


@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_search_finds_all_words_in_values_and_not_in_names(ascii_only):
    found = ["acme STEEL", "große", '"kettle"', "12", "€"]
    for search in [*found, "acme iron", "seller", "u00df"]:
        assert passes(search=search, ascii_only=ascii_only) == (search in found), search


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (["price"], "is not a condition"),
        (["<10"], "is not a condition"),
        (["price=>10"], "is not a condition"),
        (["price<>10"], "is not a condition"),
        (["price<cheap"], "< needs a number"),
        (["day>2027-13-01"], "> needs a number, or a date"),
        (["a=1"] * 21, "at most 20"),
        (["a=" + "x" * 3000], "2,500 characters"),
    ],
)
def test_a_bad_condition_is_refused_with_its_cause(where, cause):
    with pytest.raises(InvalidError, match=cause):
        ItemFilter.parse(where)


def test_an_item_with_a_lone_surrogate_is_still_tested():
    assert passes("n=1", item={"n": 1, "text": "\ud800"}, ascii_only=True)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1.,$- "),
    lambda inner: st.lists(inner) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)


@seed(1)
@given(st.text("a1.-<>=!~ ", max_size=8), values)
def test_any_text_is_refused_or_gives_an_answer_for_any_item(text, value):
    with suppress(InvalidError):
        assert passes(text, item={"a": value}) in (True, False)


@seed(1)
@given(st.sampled_from("=~"), st.text("a1., ", max_size=4), values)
def test_an_item_passes_either_a_condition_or_its_negation(sign, operand, value):
    item = {"a": value}
    assert passes(f"a{sign}{operand}", item=item) != passes(f"a!{sign}{operand}", item=item)


@seed(1)
@given(st.integers(0, 10**8), st.integers(0, 10**8))
def test_prices_as_text_compare_as_their_numbers(cents, bound):
    item = {"price": f"${cents / 100:,.2f}"}
    assert passes(f"price<{bound / 100:.2f}", item=item) == (cents < bound)
    assert passes(f"price={cents / 100:.2f}", item=item)
