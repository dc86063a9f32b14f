import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import scrapy
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform.attempt.encoding import encode_item
from crawlplatform.errors import InvalidError


@dataclass
class Offer:
    price: Decimal


class Listing(scrapy.Item):
    offers = scrapy.Field()


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Decimal("1.10"), "1.10"),
        (date(2027, 1, 2), "2027-01-02"),
        (datetime(2027, 1, 2, tzinfo=UTC), "2027-01-02T00:00:00+00:00"),
        (float("nan"), None),
        (b"text", "text"),
        (b"\xff", "base64:/w=="),
        ({"b", "a"}, ["a", "b"]),
        ({(1, 2): float("inf"), date(2027, 1, 2): 1}, {"(1, 2)": None, "2027-01-02": 1}),
        (Listing(offers=[Offer(Decimal(2))]), {"offers": [{"price": "2"}]}),
        ("\0 \ud800 \u2028 \n", "\0 \ud800 \u2028 \n"),
    ],
)
def test_values_without_a_json_form_get_a_stated_one(value, stored):
    assert json.loads(encode_item({"value": value}).decode()) == {"value": stored}


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(st.dictionaries(st.text(), values, max_size=3))
def test_plain_data_comes_back_the_same_from_one_line(item):
    line = encode_item(item)

    assert (line.count(b"\n"), line.count(b"\0")) == (1, 0)
    assert json.loads(line) == item


def test_a_cycle_is_refused():
    item = {}
    item["self"] = item

    with pytest.raises(InvalidError, match="cannot be written as JSON"):
        encode_item(item)
