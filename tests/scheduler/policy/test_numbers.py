from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.numbers import as_number


@pytest.mark.parametrize(
    ("value", "number"),
    [
        (5, "5"),
        (19.9, "19.9"),
        ("1.299", "1.299"),
        ("-3.5", "-3.5"),
        ("$5", "5"),
        ("-$5", "-5"),
        ("1.299,00", "1299"),
        ("1.299 €", "1299"),
        ("$1,299.00", "1299"),
        ("1\u00a0299,50 zł", "1299.5"),
        ("CHF 1'299.50", "1299.5"),
        ("EUR12,99", "12.99"),
        ("Rs. 450", "450"),
        ("RM12.90", "12.9"),
        ("Rp15.000", "15000"),
        ("R199", "199"),
        ("$0.125", "0.125"),
        ("0,999 €", "0.999"),
        ("Now: £.99 each", "0.99"),
        (" 12,99\n", "12.99"),
    ],
)
def test_an_amount_is_read_as_people_write_it(value, number):
    assert as_number(value) == Decimal(number)


@pytest.mark.parametrize(
    "value", [None, True, [5], "", "Free", "P0003", "2027-01-31", "$5 - $9", "2 for $5", "9" * 41]
)
def test_a_value_without_exactly_one_number_has_none(value):
    assert as_number(value) is None


@given(st.integers(0, 10**11), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from("$€"))
def test_an_amount_with_cents_is_read_in_any_notation(cents, marks, sign):
    digits = f"{Decimal(cents) / 100:,.2f}".translate(str.maketrans(",.", marks))

    assert as_number(f"{sign}{digits}") == as_number(f"{digits} {sign}") == Decimal(cents) / 100


@given(st.text("0123456789.,' -$€x", max_size=12))
def test_no_text_raises(text):
    assert (number := as_number(text)) is None or number.is_finite()
