import html
import json

import pytest

from crawlplatform.extract.product import ExtractedProduct
from tests.support.products import (
    BUY,
    GTIN,
    HEADING,
    KETTLE,
    cards,
    cart_form,
    extract,
    hidden,
    ld,
    og,
    script,
)

PRODUCT = {"name": "Copper kettle", "sku": "K-17", "price": 24.5, "currency": "EUR"}
PRODUCT |= {"inStock": False, "ean": GTIN, "brand": {"name": "Potts"}}
TOASTER = {"name": "Toaster", "sku": "T-2", "price": 9, "inStock": True}
STATE = json.dumps({"menu": [TOASTER], "page": {"item": PRODUCT}})
DECLARED = og(og__type="product") + HEADING


@pytest.mark.parametrize(
    "markup",
    [
        script({"props": {"pageProps": {"product": PRODUCT}}}, attributes="type=application/json"),
        script(f"if (a) {{ b() }}; window.__STATE__ = {STATE}; start()"),
        script(f"window.state = JSON.parse({json.dumps(STATE)})"),
        script(f"self.__next_f.push([1,{json.dumps('5:' + STATE)}])"),
        f'<div data-props="{html.escape(STATE)}"></div>',
        script(f"""track('view', {{ items: [{{  // one item
            name: 'Copper kettle', sku: "K-17", price: 24.50, quantity: count(1, 2), inStock: !1,
            currency: 'EUR', ean: {GTIN}, brand: `Potts`, }}] }});"""),
    ],
)
def test_a_script_gives_all_seven_fields_of_a_page_that_it_renders(markup):
    assert extract("<title>Copper kettle | Potts</title><div id=root></div>", markup) == (
        ExtractedProduct("Copper kettle", "24.50", "EUR", "OutOfStock", "K-17", GTIN, "Potts")
    )


@pytest.mark.parametrize(
    ("data", "price"),
    [
        ({"price": {"sales": {"value": 24.5}, "list": {"value": 30}}}, "24.50"),
        ({"price": {"centAmount": 2450}}, "24.50"),
        ({"price": 30, "salePrice": 24.5}, "24.50"),
        ({"price": 24.5, "salePrice": 20, "onSale": False}, "24.50"),
        ({"price": "24,50 €"}, "24.50"),
        ({"price": 2450}, "2450"),
        ({"price": 2450, "handle": "kettle", "compare_at_price": 3000}, "24.50"),
        ({"variants": {"edges": [{"node": {"price": {"amount": "24.5"}}}]}}, "24.50"),
    ],
)
def test_a_price_is_read_however_shop_software_nests_it(data, price):
    assert extract(HEADING, script({"name": "Copper kettle"} | data)).price == price


def test_bigcommerces_data_is_the_products_though_it_has_no_name():
    prices = {"without_tax": {"value": 20.59}, "with_tax": {"value": 24.5, "currency": "EUR"}}
    data = {"product_attributes": {"sku": "K-17", "upc": GTIN, "instock": False, "price": prices}}

    assert extract(DECLARED, script(data, "var BCData = "), BUY) == ExtractedProduct(
        "Copper kettle", "24.50", "EUR", "OutOfStock", "K-17", GTIN
    )


@pytest.mark.parametrize(
    "markup",
    [
        script('var productSku = "K-17";'),
        script("window.pageData = {sku: 'K-17', price: 24.5}"),
        script("dataLayer.push({products: [{name: 'Copper kettle', id: 'K-17', price: 1}]})"),
        f"<div data-sku=K-17>{BUY}</div>",
        hidden("sku", "K-17") + BUY,
    ],
)
def test_a_code_that_the_page_does_not_show_is_found(markup):
    assert extract(HEADING, "<p class=price>€24.50</p>", markup).sku == "K-17"


def test_an_id_in_the_url_identifies_the_product_in_a_script():
    items = [TOASTER | {"id": 48212}, {"id": 48213, "sku": "K-17", "price": "24.50"}]

    found = extract(DECLARED, script({"items": items}), url="https://shop.example/p/48213")

    assert (found.price, found.sku) == ("24.50", "K-17")


@pytest.mark.parametrize(
    "data",
    [
        {"product": TOASTER},
        {"product": TOASTER | {"name": "Copper kettle lid"}},
        {"relatedProducts": [PRODUCT]},
        {"cart": {"items": [PRODUCT]}},
        {"shipping": {"price": 4.9}, "giftWrap": {"price": 2, "sku": "WRAP"}},
    ],
)
def test_other_things_in_a_script_are_ignored(data):
    assert extract(DECLARED, script(data)) == ExtractedProduct(name="Copper kettle")


def test_a_script_does_not_override_the_metadata_or_the_page():
    stale = script(PRODUCT | {"price": 19, "sku": "OLD-1"})

    for page in (ld(KETTLE), "<p class=price>€24.50<p class=stock>In stock<p>SKU: K-17"):
        found = extract(HEADING, page, stale)
        assert (found.price, found.availability, found.sku) == ("24.50", "InStock", "K-17")


def test_a_listing_is_not_a_product_because_its_script_has_one():
    assert extract("<h1>Pans</h1>", cards(), script({"items": [PRODUCT]})) == ExtractedProduct()


@pytest.mark.parametrize(
    "markup",
    [
        cart_form(hidden("sku", "K-17"), hidden("price", "24.50"), hidden("currency", "EUR")),
        "<button data-sku=K-17 data-price=24.50 data-currency=EUR>Add to cart</button>",
        cart_form(
            hidden("cmd", "_cart"),
            hidden("item_number", "K-17"),
            hidden("amount", "24.50"),
            hidden("currency_code", "EUR"),
        ),
    ],
)
def test_the_buy_form_gives_what_the_page_does_not_show(markup):
    assert extract(HEADING, markup) == ExtractedProduct(
        "Copper kettle", "24.50", "EUR", "InStock", "K-17"
    )
