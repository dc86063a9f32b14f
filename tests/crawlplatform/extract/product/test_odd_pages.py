from dataclasses import astuple
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from crawlplatform.extract.product import ExtractedProduct, extract_product
from tests.support.products import BUY, HEADING, KETTLE, URL, cards, extract, ld, script


@pytest.mark.parametrize(
    ("content_type", "head", "encoding"),
    [
        ("text/html; charset=windows-1251", "", "cp1251"),
        ("text/html", "<meta charset=koi8-r>", "koi8-r"),
        ("text/html", "", "utf-16"),
        ("", "<!doctype html>", "utf-8"),
    ],
)
def test_the_encoding_of_the_page_is_honoured(content_type, head, encoding):
    body = f"{head}<h1>Чайник</h1><p class=price>990 грн".encode(encoding)

    assert extract_product(URL, content_type, body) == ExtractedProduct("Чайник", "990", "UAH")


def test_a_body_that_is_not_html_gives_nothing():
    assert extract_product(URL, "application/json", ld(KETTLE).encode()) == ExtractedProduct()


HUGE_PARTS = {
    "deep markup": "<div>" * 50_000,
    "stray end tags": "<div>" * 90_000 + "</b>" * 90_000,
    "deep JSON": ld("[" * 100_000),
    "endless string": ld('{"a": "' + '\\" ' * 50_000),
    "long numbers": ld('{"price": ' + "9" * 50_000 + "}") + "<p>€" + "9" * 50_000,
    "unclosed objects": script("price = " + "{a:" * 30_000),
    "many objects": script("price = {a:b};" * 10_000),
    "objects and numbers in turn": ld('{"a":' + "}{1" * 20_000),
    "many options": "<select name=id>" + "<option value=1 data-sku=A>" * 5000,
    "circular offers": ld({"@type": "Offer", "@id": "#a", "offers": [{"@id": "#a"}] * 5000}),
}


@pytest.mark.parametrize("name", HUGE_PARTS)
def test_a_huge_part_does_not_prevent_reading_the_rest(name):
    assert extract(ld(KETTLE), HEADING, HUGE_PARTS[name]).price == "24.50"


def test_a_page_with_a_tag_that_is_too_slow_to_parse_gives_nothing():
    attributes = " ".join(f"a{number}=1" for number in range(50_000))

    assert extract(ld(KETTLE), f"<p {attributes}>") == ExtractedProduct()


KEYS = "@type @id @graph @value name offers price priceCurrency sku gtin brand url hasVariant"
KEYS += " isVariantOf itemOffered id variants options optionPrices index salable available node"
LEAVES = ["Product", "Offer", "#a", "1e9", "NaN", "http://[", "\ud800", "1.2.3", "&#99999999999;"]


def objects(values):
    return st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=3)


JSON = st.recursive(
    st.sampled_from([None, True, -1, 1e300, 19.9, *LEAVES]) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | objects(inner),
    max_leaves=5,
)
FRAGMENTS = [HEADING, BUY, cards(), "<p class=price>", "<sup>", "</sup>", "<del>", "<!--", "-->"]
FRAGMENTS += ["<i itemprop=price>", "<p itemscope>", "€", "1", "99", ",", ".", " ", "SKU:", "\0"]
FRAGMENTS += ["<select name=id>", "<option selected>", "<input type=radio checked>", "K", "万", "p"]
PARTS = st.sampled_from(FRAGMENTS) | objects(JSON).map(lambda fields: ld(KETTLE | fields))
PARTS |= objects(JSON).map(lambda fields: script({"product": fields}))


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(st.lists(PARTS, max_size=12), st.binary(max_size=20))
def test_any_body_gives_fields_that_are_well_formed_or_empty(parts, noise):
    found = extract_product(URL, "text/html", "".join(parts).encode() + noise)

    assert all(value is None or value.strip().encode() for value in astuple(found))
    assert found.price is None or (Decimal(found.price) > 0 and "E" not in found.price)
    assert found.availability in ("InStock", "OutOfStock", None)
