from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from crawlplatform.extract.product.money import decimal_string, parse_metadata_price
from tests.support.products import BUY, HEADING, KETTLE, URL, extract, ld

QUICK = settings(max_examples=60, deadline=None, database=None)


def shown(price, language="", url=URL, more=""):
    page = f'<html lang="{language}">{HEADING}<p class=price>{price}</p>{BUY}{more}'
    found = extract(page, url=url)
    return found.price, found.currency


def stated(price, currency=None, page=""):
    offers = {"price": price, "priceCurrency": currency}
    return extract(ld(KETTLE | {"offers": offers}), HEADING, page).price


AMOUNTS = [
    ("£1.245", "1.245", "GBP"),
    ("£1,245", "1245", "GBP"),
    ("£1,245.678", "1245.678", "GBP"),
    ("£12.000", "12000", "GBP"),
    ("US$3.459", "3.459", "USD"),
    ("$3.459", "3.459", "$"),
    ("$24.990", "24990", "$"),
    ("$0.0125", "0.0125", "$"),
    ("$1.2345", "1.2345", "$"),
    ("R$ 5,799", "5.799", "BRL"),
    ("R$ 5.799", "5799", "BRL"),
    ("1.299 €", "1299", "EUR"),
    ("€1,299", "1299", "EUR"),
    ("12,990 Ft", "12990", "HUF"),
    ("12,500 TND", "12.50", "TND"),
    ("12.500 TND", "12.50", "TND"),
    ("1 299,000 DT", "1299.00", "TND"),
    ("1.299,125 TND", "1299.125", "TND"),
    ("BD 3.755", "3.755", "BHD"),
    ("KWD 1,250.750", "1250.75", "KWD"),
    ("KD 1,250", "1250", "KWD"),
    ("$54K", "54000", "$"),
    ("54 k€", "54000", "EUR"),
    ("£1.25m", "1250000", "GBP"),
    ("$1.2 million", "1200000", "$"),
    ("$1.250 Million", "1250000", "$"),
    ("$2.5bn", "2500000000", "$"),
    ("1,2 Mio. €", "1200000", "EUR"),
    ("1,2 M€", "1200000", "EUR"),
    ("1,2 millones de euros", "1200000", "EUR"),
    ("1,5 млн ₽", "1500000", "RUB"),
    ("450 tys. zł", "450000", "PLN"),
    ("R$ 450 mil", "450000", "BRL"),
    ("4,5 mil. Kč", "4500000", "CZK"),
    ("Rp 2,5 juta", "2500000", "IDR"),
    ("₹12.5 Lakh", "1250000", "INR"),
    ("Rs. 1.2 Cr", "12000000", "Rs."),
    ("¥12.8万", "128000", "¥"),
    ("1,280万円", "12800000", "JPY"),
    ("1万2800円", "12800", "JPY"),
    ("1億2000万円", "120000000", "JPY"),
    ("3만 5천원", "35000", "KRW"),
    ("$.99", "0.99", "$"),
    ("£ .50", "0.50", "GBP"),
    ("Rs.99", "99", "Rs."),
    ("99¢", "0.99", "$"),
    ("5¢", "0.05", "$"),
    ("99 cents", "0.99", None),
    ("85p", "0.85", "GBP"),
    ("142.9p", "1.429", "GBP"),
    ("£1.50p", "1.50", "GBP"),
]


@pytest.mark.parametrize(("written", "price", "currency"), AMOUNTS)
def test_an_amount_is_read_at_its_real_size(written, price, currency):
    assert shown(written) == (price, currency)


@pytest.mark.parametrize(("written", "price", "currency"), AMOUNTS)
def test_metadata_may_write_an_amount_as_a_page_does(written, price, currency):
    assert stated(written) == price


@pytest.mark.parametrize(
    ("written", "context", "price"),
    [
        ("£1.245 per litre", {}, "1.245"),
        ("£1.200/l", {}, "1.20"),
        ("€1.859/L", {}, "1.859"),
        ("1,850 € pro Liter", {}, "1.85"),
        ("1,859 €", {"language": "de"}, "1.859"),
        ("1.859 €", {"language": "de"}, "1859"),
        ("€1,299", {"language": "nl"}, "1299"),
        ("€1.859", {"more": "<p>Car wash €4.90"}, "1.859"),
        ("£1.245", {"more": "<p>Versand £4,90"}, "1245"),
        ("US$ 1.299", {"language": "es-UY"}, "1299"),
        ("$3.999", {"url": "https://shop.example.com.ar/p/kettle"}, "3999"),
        ("$1,299", {"language": "es"}, "1299"),
        ("12,500 KWD", {"language": "fr"}, "12.50"),
    ],
)
def test_the_page_says_whether_three_digits_are_decimals(written, context, price):
    assert shown(written, **context)[0] == price


@pytest.mark.parametrize(
    "written",
    [
        "$20 M L XL",
        "<b>$20</b><a>M</a>",
        "$20 Kids",
        "$20 Mint",
        "$20 K-Cups",
        "$20/m",
        "<small>$1.00 per kg</small> $20",
    ],
)
def test_a_size_or_a_word_after_a_price_is_not_a_multiplier(written):
    assert shown(written)[0] == "20"


def test_a_multiplier_may_have_an_element_of_its_own():
    assert shown("$1.2<small>M</small>") == shown("<b>$1.2</b> <b>million</b>") == ("1200000", "$")


def test_a_multiplier_whose_meaning_is_unclear_gives_no_price():
    assert shown("$54 mil")[0] is None  # a thousand in Spanish, a million in English


@pytest.mark.parametrize("text", ["1080p", "720p", "Records 4K at 60p", "50c coin included"])
def test_a_number_with_a_letter_is_not_always_a_price(text):
    assert extract(ld(KETTLE | {"offers": {}}), HEADING, f"<p>{text}</p>", BUY).price is None


@pytest.mark.parametrize(
    ("price", "currency", "page", "expected"),
    [
        ("1.245", "GBP", "£1.245", "1.245"),
        ("1.859", "EUR", "1,859 €", "1.859"),
        ("12.500", "TND", "12,500 DT", "12.50"),
        ("1.250", "KWD", "1,250 KD", "1.25"),
        ("1.250", "GBP", "£1.250", "1.25"),
        ("3999", "ARS", "$3.999", "3999"),
        ("24.990", "CLP", "", "24990"),
        ("54000", "USD", "$54K", "54000"),
        ("0.85", "GBP", "85p", "0.85"),
    ],
)
def test_metadata_and_the_page_agree_on_the_size(price, currency, page, expected):
    assert stated(price, currency, f"<p class=price>{page}</p>") == expected


def test_trailing_zeros_do_not_change_the_price():
    assert {stated(each) for each in ("2879.20", "2879.2", 2879.2, "2879.2000")} == {"2879.20"}


@seed(1)
@QUICK
@given(
    st.integers(1, 10**10),
    st.sampled_from([("$", ",.", ""), ("", ".,", " €"), ("", " ,", " zł"), ("CHF ", "'.", "")]),
)
def test_any_price_with_cents_is_read_back(cents, style):
    before, marks, after = style
    amount = Decimal(cents).scaleb(-2)
    written = f"{amount:,}".translate(str.maketrans(",.", marks))

    assert shown(before + written + after)[0] == str(amount)


@seed(1)
@QUICK
@given(st.integers(1, 10**9), st.sampled_from([("KWD", ",."), ("TND", " ,"), ("TND", ".,")]))
def test_any_price_in_dinars_is_read_back(thousandths, style):
    code, marks = style
    amount = Decimal(thousandths).scaleb(-3)
    written = f"{amount:,}".translate(str.maketrans(",.", marks))

    assert Decimal(shown(f"{written} {code}")[0]) == amount


@seed(1)
@settings(QUICK, max_examples=300)
@given(st.lists(st.sampled_from([*"0159.,' $€£¢pKM万円-e²٣İ", "mil", "TND"]), max_size=12))
def test_any_text_gives_a_plain_positive_price_or_none(parts):
    money = parse_metadata_price("".join(parts), None)

    assert money is None or 0 < Decimal(decimal_string(money.amount)) == money.amount
