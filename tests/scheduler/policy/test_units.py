from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.units import parse_duration, parse_size, show_duration, show_names, show_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), (" 2 H ", 7200), ("1h30m", 5400), ("1.5d", 129600)],
)
def test_durations_read_as_people_write_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "90", "-5s", "0s", "500ms", "1y", "1,5h", "999999d", "1e3s"])
def test_a_malformed_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"not a duration|out of range"):
        parse_duration(text)


def test_sizes_count_in_powers_of_two():
    assert (parse_size("512MB"), parse_size("1.5 gb")) == (2**29, 3 * 2**29)
    assert (show_size(3 * 2**29), show_size(0)) == ("1.5GB", "0B")


@given(st.integers(1, 3599))
def test_a_shown_duration_reads_back(seconds):
    assert parse_duration(show_duration(timedelta(seconds=seconds))).total_seconds() == seconds


@given(st.text("0123456789.smhdgb -"))
def test_no_text_gives_a_quantity_that_is_not_positive(text):
    with suppress(ValueError):
        assert parse_duration(text) >= timedelta(seconds=1)
    with suppress(ValueError):
        assert parse_size(text) >= 1


@pytest.mark.parametrize(
    ("names", "shown"), [("a", "a"), ("ab", "a, b"), ("abcd", "a, b and 2 more")]
)
def test_names_beyond_the_limit_are_counted(names, shown):
    assert show_names(list(names), 2) == shown
