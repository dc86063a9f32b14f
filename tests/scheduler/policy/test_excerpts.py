from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.excerpts import excerpts


@given(st.integers(0, 400), st.text("ab", max_size=200), st.text("ab", max_size=200))
def test_texts_that_differ_have_short_excerpts_that_differ(shared, old, new):
    shown = excerpts(["x" * shared + old, "x" * shared + new], 60)

    assert (shown[0] == shown[1]) == (old == new)
    assert max(map(len, shown)) <= 62


def test_a_late_change_is_shown_with_the_words_before_it():
    texts = [f"{'Lorem ipsum. ' * 40}Ships in {days} days." for days in (2, 14)]

    assert excerpts(texts, 30) == ["… Ships in 2 days.", "… Ships in 14 days."]


def test_short_values_are_whole_and_a_number_differs_from_its_text():
    assert excerpts(["42.99", None], 60) == ["42.99", "null"]
    assert excerpts([1, "1"], 60) == ["1", '"1"']
