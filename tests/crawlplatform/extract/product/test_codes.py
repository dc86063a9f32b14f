import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support.products import (
    BUY,
    GTIN,
    HEADING,
    KETTLE,
    PROSE,
    URL,
    cart_form,
    extract,
    hidden,
    ld,
    og,
    script,
)

PAGE = f"{HEADING}<p class=price>€24.50</p>"
CANONICAL = "<link rel=canonical href=https://shop.example/copper-kettle-48213.html>"


def sku(*parts, url=URL):
    return extract(PAGE, *parts, BUY, url=url).sku


@pytest.mark.parametrize(
    "markup",
    [
        "<p>SKU: <span>K-17</span><span>In stock</span>",
        "<p>SKU: <span>K-17</span>in stock",
        "<p>SKU: K-17<a href=#>NEW</a>",
        "<p><span>SKU: K-17</span><span>Category: Pans</span>",
        "<p>SKU: K-17Category: Pans",
        "<p>SKU: K-17.Free delivery",
        "<p>SKU: K-17 IN STOCK",
        "<p>SKU: <b>K-17 NEW</b>",
        "<p>SKU: <b>K</b>-17, in copper",
        "<p>品番: K-17在庫あり",
        "<p><b>Kettle</b><b>Article no.:</b><b>K-17</b><b>2 parcels</b>",
        "<p class=sku>K-17<button>Copy</button>",
        "<p itemprop=sku>K-17<span>In stock</span></p>",
        "<p itemprop=sku>Item no.: K-17 Brand: Potts</p>",
        "<p>Item #K-17",
        "<p>Référence produit : K-17",
    ],
)
def test_a_code_ends_before_the_words_after_it(markup):
    assert sku(markup) == "K-17"


@pytest.mark.parametrize(
    "code", ["002.937.72", "1002/710", "K-17-Blue", "POT 570 II", "175004 5066", "KETTLE-RED"]
)
def test_a_code_is_read_whole(code):
    assert sku(f"<table><tr><th>Product code<td>{code}<tr><th>Colour<td>Red</table>") == code


@pytest.mark.parametrize(
    "markup",
    [
        "<p>SKU: N/A",
        "<p>SKU:<p>Category: Pans",
        "<p>Promo code: SAVE20",
        "<p>Use code SAVE20 at the checkout",
        "<p>Manufacturer part number: M-99",
        "<p>It has become a reference 2024 for cooks",
        "<p>Ref: 500ml",
    ],
)
def test_other_codes_and_plain_words_are_not_the_sku(markup):
    assert sku(markup) is None


@pytest.mark.parametrize(
    "internal",
    [
        ld(KETTLE | {"sku": "48213"}),
        ld(KETTLE | {"sku": None, "productID": "48213"}),
        og(product__retailer_item_id="48213"),
        script({"name": "Copper kettle", "sku": "48213"}),
        CANONICAL + cart_form(hidden("product_id", 48213)),
    ],
)
def test_the_code_beside_a_label_beats_an_internal_id(internal):
    assert sku(internal) == "48213"
    assert sku(internal, "<p>Art.-Nr.: K-17") == "K-17"


@pytest.mark.parametrize(
    "markup",
    ["<p>Ref: 555123<p>SKU: K-17", "<p>Part number: M-99", f"{PROSE * 2}<p>Ref: L-1<p>Ref: L-2"],
)
def test_the_metadatas_sku_stays_if_the_page_confirms_it_or_shows_a_lesser_code(markup):
    assert sku(ld(KETTLE), markup) == "K-17"


@pytest.mark.parametrize(
    "markup",
    [
        cart_form(hidden("token", 777), hidden("ProductId", 48213)),
        cart_form(hidden("entry", 48213)),
        "<form action=/cart/add/48213><button>Add to cart</button></form>",
        "<a href=/?add-to-cart=48213>Add to cart</a>",
        "<button name=add-to-cart value=48213>Add to cart</button>",
        "<div data-product-id=48213></div>",
        script("var productId = '48213';"),
        "<p>Listing: 48213",
    ],
)
def test_an_id_counts_only_if_the_url_has_it_too(markup):
    assert sku(CANONICAL, markup) == "48213"
    assert sku(markup, url="https://shop.example/item?id=48213") == "48213"
    assert sku(markup, url="https://shop.example/kettle-148213") is None


def test_a_number_that_only_the_url_has_is_not_an_id():
    assert sku(CANONICAL) is None


def test_a_gtin_ends_with_its_element():
    assert extract(PAGE, f"<p>EAN: <b>{GTIN}</b><b>3 left</b>", BUY).gtin == GTIN


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(
    st.from_regex(r"[A-Z]{0,3}-?[1-9][0-9]{2,6}(-[A-Z0-9]{1,3})?", fullmatch=True),
    st.from_regex(r"[A-Za-z0-9]{1,8}", fullmatch=True),
    st.sampled_from(["<b>{}</b><i>{}</i>", "<b>{}</b>{}", "{}<i>{}</i>", "{} {}"]),
)
def test_no_word_is_ever_joined_to_a_code(code, word, markup):
    assert sku(f"<p>SKU: {markup.format(code.lstrip('-'), word)}</p>") == code.lstrip("-")
