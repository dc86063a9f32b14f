import html
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.support.products import (
    GTIN,
    HEADING,
    KETTLE,
    URL,
    cart_form,
    extract,
    hidden,
    ld,
    og,
    script,
)

OTHER_GTIN = "5901234123457"
SMALL = ("24.50", "InStock", "K-S", GTIN)
LARGE = ("31.00", "OutOfStock", "K-L", OTHER_GTIN)
ROWS = [(11, "Small", *SMALL), (22, "Large", *LARGE)]
# What a shop writes for its first variant, whichever one is selected.
FIRST_SHOWN = f"<p class=price>€24.50</p><p class=stock>In stock</p><p>SKU: K-S<p>EAN: {GTIN}</p>"
FIRST_TAGS = og(product__price__amount="24.50", product__availability="in stock")


def fields(*parts, url=URL):
    found = extract(HEADING, *parts, url=url)
    return found.price, found.availability, found.sku, found.gtin


def offer(number, price, availability, **more):
    url = f"/p/kettle?variant={number}"
    return {"@type": "Offer", "url": url, "price": price, "availability": availability, **more}


OFFERS = [offer(n, price, stock, sku=sku, gtin=gtin) for n, _, price, stock, sku, gtin in ROWS]
MEMBERS = [
    {
        "@type": "Product",
        "name": f"Copper kettle - {size}",
        "size": size,
        "sku": sku,
        "gtin": gtin,
        "offers": offer(number, price, stock),
    }
    for number, size, price, stock, sku, gtin in ROWS
]
GROUP = {"@type": "ProductGroup", "@id": "#group", "name": "Copper kettle"}
SHOPIFY = [
    {
        "id": number,
        "option1": size,
        "price": int(price.replace(".", "")),
        "available": stock == "InStock",
        "sku": sku,
        "barcode": gtin,
    }
    for number, size, price, stock, sku, gtin in ROWS
]
MICRODATA = "".join(
    f"""<div itemprop=offers itemscope itemtype=https://schema.org/Offer>
    <link itemprop=url href="?variant={number}"><meta itemprop=price content={price}>
    <meta itemprop=availability content={stock}><meta itemprop=sku content={sku}>
    <meta itemprop=gtin13 content={gtin}></div>"""
    for number, _, price, stock, sku, gtin in ROWS
)
LISTS = {
    "offers": ld(KETTLE | {"sku": "K-S", "gtin": GTIN, "offers": OFFERS}),
    "aggregate offer": ld(KETTLE | {"offers": {"lowPrice": "24.50", "offers": OFFERS}}),
    "hasVariant": ld(GROUP | {"hasVariant": MEMBERS}),
    "isVariantOf": ld([GROUP, *(each | {"isVariantOf": {"@id": "#group"}} for each in MEMBERS)]),
    "separate products": ld(MEMBERS),
    "products of one name": ld([each | {"name": "Copper kettle"} for each in MEMBERS]),
    "microdata": f"<div itemscope itemtype=https://schema.org/Product>{MICRODATA}</div>",
    "product in a script": script({"title": "Copper kettle", "variants": SHOPIFY}),
    "variants in a script": script(SHOPIFY, attributes="type=application/json"),
    "script and first offer": script(SHOPIFY) + ld(KETTLE | {"sku": "K-S", "offers": OFFERS[0]}),
}
OPTIONS = "<select name=id><option value=11>Small<option value=22 selected>Large</select>"
RADIOS = "<input type=radio name=id value=11><input type=radio name=id value=22 checked>"


@pytest.mark.parametrize("source", LISTS)
@pytest.mark.parametrize("query", ["?variant=22", "?utm_source=11&variant=22&quantity=11"])
def test_the_url_selects_every_field_though_the_page_shows_the_first_variant(source, query):
    page = FIRST_TAGS, LISTS[source], FIRST_SHOWN, cart_form(hidden("id", 11))

    assert fields(*page, url=URL + query) == LARGE
    assert fields(*page, url=URL + "?variant=11") == SMALL


@pytest.mark.parametrize("source", LISTS)
@pytest.mark.parametrize(
    "control", [hidden("id", 22), OPTIONS, RADIOS, "<a aria-checked=true data-variant-id=22>L</a>"]
)
def test_the_form_selects_every_field_if_the_url_selects_nothing(source, control):
    assert fields(FIRST_TAGS, LISTS[source], "<p class=price>€31.00", cart_form(control)) == LARGE


@pytest.mark.parametrize("ending", ["?size=large", "?sku=K-L", "#size=Large", "/k-l"])
def test_the_url_may_name_a_variant_by_its_option_or_its_code(ending):
    assert fields(LISTS["hasVariant"], FIRST_SHOWN, url=URL + ending) == LARGE


@pytest.mark.parametrize(
    "markup",
    [
        "<select name=size><option value=1>Small<option value=2 selected>Large</select>",
        "<label><input type=radio name=size value=7 checked> Large</label>",
        "<p>SKU: K-L</p>",
        "<link rel=canonical href=/p/kettle?variant=22>",
    ],
)
def test_the_page_may_name_a_variant_by_its_option_or_its_code(markup):
    assert fields(LISTS["hasVariant"], markup) == LARGE


def test_a_script_may_mark_the_selected_variant():
    product = {"title": "Copper kettle", "variants": SHOPIFY, "selectedVariantId": 22}

    assert fields(script(product), FIRST_SHOWN) == LARGE


def test_the_name_is_the_variants_if_it_has_a_full_one():
    url = URL + "?variant=22"
    short = [each | {"name": each["size"]} for each in MEMBERS]

    assert extract(HEADING, LISTS["hasVariant"], url=url).name == "Copper kettle - Large"
    assert extract(HEADING, ld(GROUP | {"hasVariant": short}), url=url).name == "Copper kettle"


def test_a_script_links_the_id_in_the_url_to_an_offer_that_has_only_a_code():
    offers = [each | {"url": None} for each in OFFERS]
    meta = {"product": {"variants": [{"id": 11, "sku": "K-S"}, {"id": 22, "sku": "K-L"}]}}
    page = ld(KETTLE | {"offers": offers}), script(meta, "var meta = "), FIRST_SHOWN

    assert fields(*page, url=URL + "?variant=22") == LARGE


def test_a_field_that_the_variant_lacks_is_not_taken_from_another_variant():
    offers = [OFFERS[0], {"url": "?variant=22", "price": "31.00"}]
    page = FIRST_TAGS, ld(KETTLE | {"sku": "K-S", "gtin": GTIN, "offers": offers}), FIRST_SHOWN

    assert fields(*page, url=URL + "?variant=22") == ("31.00", None, None, None)


def test_metadata_for_the_first_variant_gives_way_to_the_page_of_the_selected_one():
    metadata = FIRST_TAGS + ld(KETTLE | {"sku": "K-S", "offers": OFFERS[0]})
    page = f"<p class=price>€31.00<p class=stock>Sold out<p>SKU: K-L<p>EAN {OTHER_GTIN}"

    assert fields(metadata, page, hidden("id", 22), url=URL + "?variant=22") == LARGE


def test_the_first_variants_old_price_does_not_discredit_the_selected_ones_price():
    page = LISTS["offers"], "<p class=price><del>€31.00</del> €24.50</p>"

    assert fields(*page, url=URL + "?variant=22") == LARGE


def test_an_unknown_variant_in_the_url_leaves_the_choice_to_the_page():
    page = LISTS["offers"], FIRST_SHOWN, cart_form(hidden("id", 11))

    assert fields(*page, url=URL + "?variant=99") == SMALL


def test_a_shown_code_beats_a_variants_sku_that_is_only_its_id():
    page = ld(KETTLE | {"sku": None, "offers": [offer(n, n, "InStock", sku=n) for n in (11, 22)]})

    assert fields(page, url=URL + "?variant=22")[2] == "22"
    assert fields(page, "<p>Item no.: K-L", url=URL + "?variant=22")[2] == "K-L"


def test_a_colour_alone_selects_its_sizes():
    rows = [("Red", "S", 10, "OutOfStock"), ("Blue", "S", 20, "OutOfStock")]
    rows += [("Blue", "L", 30, "InStock"), ("Red", "L", 15, "InStock")]
    members = [
        {"color": color, "size": size, "sku": color + size, "offers": offer(price, price, stock)}
        for color, size, price, stock in rows
    ]
    page = ld(GROUP | {"hasVariant": members})

    assert fields(page, url=URL + "?color=blue") == ("30", "InStock", None, None)
    assert fields(page, url=URL + "?color=blue&size=s") == ("20", "OutOfStock", "BlueS", None)


def test_a_lists_first_option_is_selected_unless_it_is_sold_out():
    small, large = "<option value=11>Small", "<option value=22>Large"

    assert fields(LISTS["hasVariant"], f"<select name=id>{small}{large}</select>") == SMALL
    assert fields(LISTS["hasVariant"], f"<select name=id>{large}{small}</select>")[1] == "InStock"


@pytest.mark.parametrize(
    ("query", "selected"),
    [("?attribute_pa_size=large", ""), ("?variation_id=22", ""), ("", "selected")],
)
def test_woocommerces_variations_are_read_from_its_form(query, selected):
    variations = [
        {
            "variation_id": number,
            "attributes": {"attribute_pa_size": size.lower(), "attribute_pa_lid": ""},
            "display_price": float(price),
            "is_in_stock": stock == "InStock",
            "sku": sku,
        }
        for number, size, price, stock, sku, _ in ROWS
    ]
    form = f"""<form data-product_variations="{html.escape(json.dumps(variations))}">
        <select name=attribute_pa_size><option value="">Choose an option<option value=small>Small
        <option value=large {selected}>Large</select>{hidden("variation_id", 0)}</form>"""
    page = ld(KETTLE), "<p class=price>€24.50 - €31.00</p>", form, "<p>SKU: K-17"

    assert fields(*page, url=URL + query) == (*LARGE[:3], None)


def test_magentos_variants_are_read_from_its_tables():
    config = {
        "productId": "7001",
        "index": {"11": {"93": "5"}, "22": {"93": "6"}},
        "optionPrices": {
            "11": {"finalPrice": {"amount": 24.5}},
            "22": {"finalPrice": {"amount": 31}},
        },
        "sku": {"11": "K-S", "22": "K-L"},
        "salable": {"93": {"5": ["11"]}},
    }
    page = script({"#form": {"configurable": {"spConfig": config}}}), "<p class=price>€24.50</p>"

    found = fields(*page, cart_form(hidden("product", 7001)), url=URL + "#93=6")

    assert found == ("31", "OutOfStock", "K-L", None)


@pytest.mark.parametrize(
    "choices",
    [
        """<select name=id><option value=11 data-sku=K-S>Small - €24.50
        <option value=22 data-sku=K-L>Large - €31.00 - Sold out</select>""",
        """<input type=radio name=size value=11 data-sku=K-S data-price=24.50 data-available=true>
        <input type=radio name=size value=22 data-sku=K-L data-price=31.00 data-available=false>""",
    ],
)
def test_the_choices_of_a_form_may_be_the_only_list_of_variants(choices):
    page = "<p class=price>€24.50</p>", cart_form(choices)

    assert fields(*page, url=URL + "?variant=22") == (*LARGE[:3], None)


@pytest.mark.parametrize(
    "extra",
    [
        "<select name=warranty><option value=1>1 year €5.00<option value=2 selected>2 years €9.00",
        "<select name=variant><option value=1>Small<option value=2 selected>Large (+€5.00)",
        "<select name=quantity><option>11<option selected>22",
    ],
)
def test_an_extra_or_a_quantity_is_not_a_variant(extra):
    page = (
        ld(KETTLE | {"offers": OFFERS}),
        "<p class=price>€24.50</p>",
        cart_form(extra, "</select>"),
    )

    assert fields(*page)[:2] == SMALL[:2]


@seed(1)
@settings(max_examples=40, deadline=None, database=None)
@given(st.lists(st.integers(1, 10**14), min_size=2, max_size=12, unique=True), st.data())
def test_any_variant_of_any_list_can_be_selected(numbers, data):
    stock = ["InStock", "OutOfStock"]
    offers = [offer(n, f"{i + 1}.00", stock[i % 2], sku=f"K-{i}") for i, n in enumerate(numbers)]
    index = data.draw(st.integers(0, len(numbers) - 1))
    page = ld(KETTLE | {"sku": "K-0", "offers": offers}), "<p class=price>€1.00</p>"

    found = fields(*page, url=f"{URL}?variant={numbers[index]}")

    assert found == (f"{index + 1}.00", stock[index % 2], f"K-{index}", None)
