import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.api.byte_ranges import requested_range


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("bytes=0-4", range(5)),
        ("bytes=5-", range(5, 10)),
        ("bytes=5-99", range(5, 10)),
        ("bytes=-3", range(7, 10)),
        ("bytes=-1000", range(10)),
        ("bytes=-0", range(0)),
        ("bytes=10-", range(0)),
        *((header, None) for header in ("", "bytes=-", "bytes=5-4", "bytes=0-1,3-4", "lines=0-1")),
    ],
)
def test_ranges_of_ten_bytes(header, expected):
    assert requested_range(header, 10) == expected


@given(st.text("0123456789-, ²", max_size=30), st.integers(0, 1000))
def test_no_header_leads_outside_the_file(text, size):
    assert set(requested_range(f"bytes={text}", size) or ()) <= set(range(size))
