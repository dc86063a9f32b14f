import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.policy.patterns import MAX_TEXT_LENGTH, check, check_all, matcher


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"P\d{4}", "P0003", "P00031"),
        (r"^[A-Z]{3}$", "EUR", "EUR\n"),
        (r"a|bc", "bc", "ac"),
        (r"(?i)in ?stock", "InStock", "not in stock"),
        (r"https://.+", "https://a.example/é", "/relative"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}", "0123abcd-0000-1111-2222", "0123abcd"),
        (r"[]\[(]\p{L}{1,20}[[:digit:]]", "(Ärger7", "Ärger7"),
        (r".+", "a", "\ud800"),
        (r"a+", "a" * MAX_TEXT_LENGTH, "a" * (MAX_TEXT_LENGTH + 1)),
    ],
    ids=range(9),
)
def test_the_whole_text_must_match(pattern, good, bad):
    check(pattern)

    assert (matcher(pattern)(good), matcher(pattern)(bad)) == (True, False)


@pytest.mark.parametrize("pattern", [r"(a+)+b", r"(a|aa)*b", r"(.*a){20}b"])
def test_a_pattern_that_backtracking_would_never_finish_is_matched(pattern):
    check(pattern)

    assert not matcher(pattern)("a" * 4000)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("", "1 to 500"),
        ("a\nb", "printable"),
        (r"(?=a)b", "look-around"),
        (r"(a)\1", "backreferences"),
        (r"a)|(b", r"\) has no"),
        (r"(a", r"\( is not closed"),
        (r"[[a](]", "inside another"),
        (r"(?x)a", "flag x"),
        (r"*a", "repetition"),
        (r"(a{50}){50}", "too large"),
        (r"a{50}{50}", "too large"),
        (r"(?:a{50})?{2,50}", "too large"),
        (r"[\w-]{1,200}", "too large"),
    ],
)
def test_a_pattern_that_cannot_be_used_is_refused_with_the_cause(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        check(pattern)


def test_only_ten_fields_may_have_a_pattern():
    ten = dict.fromkeys("abcdefghij", "a")
    check_all(ten | {"k": None})

    with pytest.raises(ValueError, match="11 fields"):
        check_all(ten | {"k": "a"})


@given(st.text(r"ab()[]{}|*+?\^$.,2-:", max_size=8))
def test_any_pattern_is_either_refused_or_usable(pattern):
    try:
        check(pattern)
    except ValueError:
        return
    assert matcher(pattern)("ab") in (True, False)


PATTERNS = st.recursive(
    st.sampled_from(["a", "b", ".", "[ab]", "[^a]"]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{}{}", "({}|{})", "({})*{}", "({}){{1,2}}{}"]), inner, inner
    ),
    max_leaves=6,
)


@given(PATTERNS, st.text("abc", max_size=5))
def test_ordinary_patterns_mean_what_they_do_in_python(pattern, text):
    check(pattern)

    assert matcher(pattern)(text) == bool(re.fullmatch(pattern, text))
