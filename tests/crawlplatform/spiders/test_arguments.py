import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlplatform import Task
from crawlplatform.spiders.arguments import choice, column, flag, web_address, whole_number


@pytest.mark.parametrize(
    "heading",
    [
        "max_pages",
        "Max Pages",
        "max-pages",
        " MAX_PAGES ",
        "maxPages",
        "Max\xa0pages",
        "Max\nPages",
    ],
)
def test_a_column_is_found_however_its_heading_is_spelled(heading):
    task = Task("a.com", {heading: " 7\xa0", "max": "1"})
    assert column(task, "max_pages") == "7"
    assert task.data[heading] == " 7\xa0"


@pytest.mark.parametrize("data", [{}, {"Depth": ""}, {"depth": " \xa0"}, {"depth": None}])
def test_a_missing_or_blank_cell_has_no_value(data):
    assert column(Task("a.com", data), "depth") is None


def test_no_task_has_no_value():
    assert column(None, "depth") is None


@pytest.mark.parametrize("value", [0, False, "0"])
def test_zero_and_false_are_values(value):
    assert column(Task("a.com", {"Depth": value}), "depth") is value


def test_the_exact_heading_takes_precedence():
    assert column(Task("a.com", {"Depth": "9 m", "depth": "2"}), "depth") == "2"


def test_two_other_spellings_must_agree():
    assert column(Task("a.com", {"Depth": "2", "DEPTH": "2"}), "depth") == "2"
    with pytest.raises(ValueError, match="'Depth' and 'DEPTH' give different values for depth"):
        column(Task("a.com", {"Depth": "1", "DEPTH": "2"}), "depth")


@pytest.mark.parametrize(
    ("number", "spellings"),
    [
        (0, [0, "0", "0.0", "0,000"]),
        (2, [2, 2.0, "2", "02", "+2", " 2\xa0", "2.", "2.0", "2,00", "2.0000", "2.000E+00"]),
        (1000, ["1,000", "1.000", "1 000", "1\xa0000", "1\u202f000", "1'000", "1\u2019000"]),
        (1000, ["1,000.00", "1.000,00", "1 000,0", "1E+03", "1,00E+03", "1e3", 1e3]),
        (100_000, ["100,000", "1,00,000", "100000.000"]),
        (1_234_567, ["1,234,567", "1.234.567", "12,34,567"]),
    ],
)
def test_a_whole_number_is_read_as_spreadsheets_write_it(number, spellings):
    assert {each: whole_number("depth", each, minimum=0) for each in spellings} == dict.fromkeys(
        spellings, number
    )


@pytest.mark.parametrize(
    "value",
    [
        *("2.5", "1,5", 1.234, "1,000.5", "1.25E+01", "1E-03", "1E+999999"),
        *("1,000,0", "1.000.00", "1,000 000", "1 2", "1,2,3", "1_000"),
        *("", "two", "10k", "50%", "#N/A", "NaN", "-1", "0", -1.0, True, None, [1]),
        *(float("inf"), float("nan")),
    ],
)
def test_anything_else_is_not_a_whole_number(value):
    with pytest.raises(ValueError, match="max_pages must be a whole number from 1 up") as raised:
        whole_number("max_pages", value, minimum=1)
    assert str(raised.value).endswith(f"not {value!r}")


@given(
    st.integers(0, 10**12),
    st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]),
    st.sampled_from([0, 1, 2]),
)
def test_a_whole_number_survives_the_format_of_any_locale(number, marks, decimals):
    text = f"{number:,.{decimals}f}".translate(str.maketrans(",.", marks))
    assert whole_number("depth", text, minimum=0) == number


@given(st.text("0123456789.,' E+-", max_size=12))
def test_any_text_is_a_whole_number_or_a_clear_error(text):
    try:
        outcome = whole_number("depth", text, minimum=0) >= 0
    except ValueError as error:
        outcome = str(error).startswith("depth must be")
    assert outcome


@pytest.mark.parametrize("value", [True, 1, 1.0, "TRUE", "True", "yes", " Y\xa0", "on", "1", "1,0"])
def test_a_flag_is_true(value):
    assert flag("nofollow", value) is True


@pytest.mark.parametrize("value", [False, 0, 0.0, "FALSE", "No", "n", "OFF", "0", "0.00"])
def test_a_flag_is_false(value):
    assert flag("nofollow", value) is False


@pytest.mark.parametrize("words", ["WAHR FALSCH", "VRAI FAUX", "PRAWDA FAŁSZ", "ИСТИНА ЛОЖЬ"])
def test_a_flag_is_read_in_the_language_of_the_spreadsheet(words):
    assert [flag("nofollow", word) for word in words.split()] == [True, False]


@pytest.mark.parametrize("value", ["", "maybe", "2", "0.5", "10", None])
def test_anything_else_is_not_a_flag(value):
    with pytest.raises(ValueError, match=f"nofollow must be true or false .*, not {value!r}"):
        flag("nofollow", value)


def test_a_choice_is_read_in_any_case():
    assert choice("extract", " Product\xa0", ("page", "product")) == "product"
    assert choice("extract", "\uff50\uff41\uff47\uff45", ("page", "product")) == "page"
    with pytest.raises(ValueError, match="extract must be page or product, not 'price'"):
        choice("extract", "price", ("page", "product"))


@pytest.mark.parametrize(
    "pasted",
    [
        *("a.com", " a.com\xa0", "//a.com", "*.a.com", ".a.com", "a.com,", "https://a.com;"),
        *("<https://a.com>", '"a.com",', "'a.com'", "\u201ca.com\u201d", "`a.com`", "(a.com)"),
        *("- a.com", "\u2022\ta.com", "12. https://a.com", "* [Shop](https://a.com)"),
        *("https:/a.com", "https//a.com", "https:a.com", "\u202ahttps://a.com\u202c\u200e"),
    ],
)
def test_an_address_is_read_as_people_paste_it(pasted):
    assert web_address("url", pasted) == "https://a.com"


@pytest.mark.parametrize(
    "rest",
    [
        *("a.com:8443", "10.0.0.1", "[::1]:8080/x", "bücher.de", "httpbin.org", "data:8080"),
        *("a.com/go?to=http://b.com", "a.com/wiki/Go_(game)", "a.com/x,", "a.com/a b#top"),
        "me:secret@a.com",
    ],
)
def test_an_address_gains_only_its_scheme(rest):
    assert web_address("url", rest) == f"https://{rest}"
    assert web_address("url", f"HTTP://{rest}") == f"HTTP://{rest}"


@pytest.mark.parametrize(
    "value",
    [
        *("", "#N/A", "Acme Ltd", "a.com, b.com", "/about", "../about", "ftp://a.com", "https://"),
        *("mailto:me@a.com", "tel:+15550100", "a.com:port", "a.com:0", "http://[::1"),
    ],
)
def test_anything_else_is_not_an_address(value):
    with pytest.raises(ValueError, match="url must be an address such as") as raised:
        web_address("url", value)
    assert str(raised.value).endswith(f"not {value!r}")
