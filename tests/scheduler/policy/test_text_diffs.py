from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.text_diffs import MAX_PASSAGES, are_texts, diff_texts

PAGE = "".join(
    f"Line {number} of a page that is long enough to need a diff.\n" for number in range(3000)
)


def edits(old, new):
    return [(each.removed, each.added) for each in diff_texts(old, new).passages]


def test_only_the_words_that_differ_are_marked_however_far_apart():
    new = PAGE.replace("Line 5 of a page", "Line 5 of a book").replace(
        "Line 2900 ", "Hi!\nLine 2900 "
    )

    assert edits(PAGE, new) == [(" page", " book"), ("", "Hi!\n")]
    assert diff_texts(PAGE, new).passages[0].before.endswith("Line 5 of a")


def test_text_without_spaces_is_compared_by_character():
    assert edits("今日は晴れです\n", "今日は雨です\n") == [("晴れ", "雨")]


def test_a_diff_is_cut_short_and_says_so():
    passages, has_more = diff_texts(PAGE, PAGE.replace("0 of", "0 in"))

    assert (len(passages), has_more) == (MAX_PASSAGES, True)


def test_short_values_and_links_are_not_texts():
    assert not are_texts("9.99 EUR", "8.99 EUR")
    assert not are_texts("http://a/" + "x" * 200, "http://b/")
    assert not are_texts(None, PAGE)


@given(st.text("ab \n", max_size=25), st.text("ab \n", max_size=25))
def test_each_passage_is_in_both_texts_and_a_difference_always_has_one(old, new):
    passages = diff_texts(old, new).passages

    assert bool(passages) == (old != new)
    assert all(
        each.removed in old and each.before + each.added + each.after in new for each in passages
    )
