import json
from dataclasses import astuple
from decimal import Decimal

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from crawlplatform.extract.product import Product, extract_product

URL = "https://shop.example/p/kettle"
HEADING = "<title>Copper kettle | Potts</title><h1>Copper kettle</h1>"
BUY = "<button>Add to cart</button>"
GTIN = "4006381333931"
OFFER = {"@type": "Offer", "price": "24.50", "priceCurrency": "EUR", "availability": "InStock"}
KETTLE = {"@type": "Product", "name": "Copper kettle", "sku": "K-17", "offers": OFFER}
TOASTER = {"@type": "Product", "name": "Toaster", "sku": "T-2", "offers": {"price": "9.00"}}
WRITTEN = json.dumps(KETTLE)


def extract(*parts, url=URL):
    return extract_product(url, "text/html; charset=utf-8", "".join(parts).encode())


def ld(data):
    text = data if isinstance(data, str) else json.dumps(data)
    return f'<script type="application/ld+json">{text}</script>'


def og(**tags):
    return "".join(
        f'<meta property="{name.replace("__", ":")}" content="{value}">'
        for name, value in tags.items()
    )


def cards(count=3):
    card = '<li><a href="/p/{0}"><img src=a.jpg>Pan {0}</a><b class=price>€{0}.00</b>{1}</li>'
    return f"<ul>{''.join(card.format(number + 5, BUY) for number in range(count))}</ul>"


def test_json_ld_gives_all_seven_fields():
    product = KETTLE | {"gtin13": GTIN, "brand": {"@type": "Brand", "name": "Potts &amp; Co"}}

    assert extract(ld(product)) == Product(
        "Copper kettle", "24.50", "EUR", "InStock", "K-17", GTIN, "Potts & Co"
    )


def test_microdata_gives_all_seven_fields():
    found = extract(f"""
        <div itemscope itemtype="https://schema.org/Product">
          <p itemprop=brand itemscope><span itemprop=name>Potts</span></p>
          <h1 itemprop=name>Kettle</h1><meta itemprop=gtin13 content={GTIN}><i itemprop=sku>K-17</i>
          <div itemprop=isRelatedTo itemscope itemtype="https://schema.org/Product">
            <b itemprop=name>Toaster</b><b itemprop=price>9.00</b></div>
          <div itemprop=offers itemscope itemtype="https://schema.org/Offer">
            <del itemprop=price>1.499,00 €</del><span itemprop=price>1.299,00 €</span>
            <link itemprop=availability href="https://schema.org/SoldOut"></div></div>""")

    assert found == Product("Kettle", "1299.00", "EUR", "OutOfStock", "K-17", GTIN, "Potts")


def test_opengraph_gives_all_seven_fields():
    tags = og(og__title="Kettle", product__price__amount="24.500000", og__price__currency="usd")
    tags += og(product__availability="out of stock", product__retailer_item_id="K-17")
    tags += og(product__ean=GTIN, product__brand="Potts")

    assert extract(tags) == Product("Kettle", "24.50", "USD", "OutOfStock", "K-17", GTIN, "Potts")


def test_the_visible_page_gives_all_seven_fields():
    found = extract(f"""
        <header><a href=/cart>Cart: <b class=price>£3.00</b></a></header>
        {HEADING}<p>Free delivery over £50</p><p class=price>£24.50</p><p>In stock</p>
        <table><tr><th>Brand<td>Potts<tr><th>Item no.<td>K-17<tr><th>EAN<td>{GTIN}</table>""")

    assert found == Product("Copper kettle", "24.50", "GBP", "InStock", "K-17", GTIN, "Potts")


def test_each_field_comes_from_the_first_source_that_has_it():
    tags = og(product__price__amount="30", product__brand="Potts", product__retailer_item_id="9")
    found = extract(tags, ld(KETTLE), HEADING, f"<p class=price>€31.00<p>Brand: No<p>EAN {GTIN}")

    assert (found.price, found.sku, found.brand, found.gtin) == ("24.50", "K-17", "Potts", GTIN)


@pytest.mark.parametrize(
    "blocks",
    [
        ['{"@type": "WebSite", "name": ', WRITTEN, "{{ template }}"],
        [WRITTEN + ";"],
        [WRITTEN + "};\n"],
        [f"//<![CDATA[\n{WRITTEN}\n//]]>"],
        [f'{{"@type": "WebSite"}}\n{WRITTEN}'],
        [WRITTEN.replace('"', "&quot;")],
        [WRITTEN.replace('"', '\\"')],
        [WRITTEN.replace("}", ",}")],
        [WRITTEN.replace('"sku"', '"weight": , /* none */ "url": "http://a/p/kettle", "sku"')],
        [WRITTEN.replace('"sku"', '"description": "Two\nlines \\d", "sku"')],
        [[{"@type": "BreadcrumbList"}, KETTLE]],
        [{"@type": "ItemPage", "mainEntity": KETTLE | {"@type": ["Thing", "schema:Product"]}}],
        [{"@graph": [KETTLE | {"offers": {"@id": "#offer"}}, OFFER | {"@id": "#offer"}]}],
        [OFFER | {"itemOffered": {"@type": "Product", "name": "Copper kettle", "sku": "K-17"}}],
    ],
)
def test_json_ld_is_read_however_it_is_wrapped_or_broken(blocks):
    assert extract(*map(ld, blocks)) == Product("Copper kettle", "24.50", "EUR", "InStock", "K-17")


@pytest.mark.parametrize(
    "name", [r"Pat\'s 9\" pan", "Pat's 9\" pan", r"Pat's 9\" pan", "Pat&#39;s 9&amp;quot; pan"]
)
def test_quotes_in_a_name_survive_any_escaping(name):
    assert extract(ld(WRITTEN.replace("Copper kettle", name))).name == "Pat's 9\" pan"


@pytest.mark.parametrize(
    ("offers", "price", "availability"),
    [
        ([{"price": 19.9, "availability": "OutOfStock"}, OFFER], "24.50", "InStock"),
        ([{"price": 19, "availability": "http://schema.org/SoldOut"}], "19", "OutOfStock"),
        ({"@type": "AggregateOffer", "lowPrice": "12", "highPrice": "40"}, "12", None),
        ({"@type": "AggregateOffer", "offers": [OFFER]}, "24.50", "InStock"),
        ({"price": "1.299,00 €", "availability": "PreOrder"}, "1299.00", "InStock"),
        ({"priceSpecification": [{"price": 30, "priceType": "ListPrice"}, OFFER]}, "24.50", None),
        ({"price": "0.00", "availability": "ask us"}, None, None),
        ({"price": "-5"}, None, None),
    ],
)
def test_offers_give_the_price_that_can_be_paid(offers, price, availability):
    found = extract(ld(KETTLE | {"offers": offers}))

    assert (found.price, found.availability) == (price, availability)


def test_of_several_variants_the_shown_price_is_taken_and_no_sku_is_guessed():
    variants = [{"sku": f"K-{size}", "offers": {"price": size}} for size in (10, 20, 30)]
    group = {"@type": "ProductGroup", "name": "Copper kettle", "hasVariant": variants}

    found = extract(ld(group), HEADING, "<p class=price>$20.00")

    assert (found.price, found.currency, found.sku) == ("20", "$", None)


@pytest.mark.parametrize(
    ("stated", "shown", "price"),
    [
        ("30.00", "<del>€30.00</del> €24.50", "24.50"),
        ("2450", "€24.50", "24.50"),
        ("1.299", "1.299 €", "1299"),
        ("20.59", "€24.50", "24.50"),
        ("19.99", "€24.99", "19.99"),
    ],
)
def test_the_page_corrects_metadata_only_for_a_known_fault(stated, shown, price):
    product = ld(KETTLE | {"offers": {"price": stated}})

    assert extract(product, HEADING, f"<p class=price>{shown}</p>").price == price


@pytest.mark.parametrize(
    "metadata",
    [
        ld(TOASTER) + ld(KETTLE),
        ld({"@type": "ItemList", "itemListElement": [{"item": TOASTER}]}) + ld(KETTLE),
        ld({"isRelatedTo": [TOASTER], **KETTLE}),
        ld(TOASTER | {"url": "/p/toaster"}) + "<p class=price>€24.50<p>SKU: K-17</p>",
    ],
)
def test_related_products_in_the_metadata_are_passed_over(metadata):
    found = extract(HEADING, metadata)

    assert (found.name, found.price, found.sku) == ("Copper kettle", "24.50", "K-17")


def test_related_products_lend_nothing_to_a_product_that_lacks_it():
    related = (
        f"<section><h2>You may also like</h2><p class=price>€9.00<p>SKU: T-2</p>{BUY}</section>"
    )

    found = extract(og(og__type="product"), HEADING, related, f"<div id=upsell>{cards()}</div>")

    assert found == Product(name="Copper kettle")


@pytest.mark.parametrize(
    "markup",
    [
        "<del>€30.00</del><ins>€24.50</ins>",
        "<s><span class=price>€30.00</span></s> €24.50",
        '<b style="text-decoration: line-through">€30.00</b> <b>€24.50</b>',
        "<span class=oldPrice>30,00 €</span><span class=price>24,50 €</span>",
        "<p>RRP: €30.00</p><p>Now €24.50</p><p>You save €5.50</p>",
        "<span class=a1>€30.00</span> <span class=b2>€24.50</span>",
        "<p class=price>€2.10 / month</p><p class=price>€24.50</p>",
        "<p class=price>20,59 € excl. VAT</p><p class=price>24,50 €</p>",
        "<p class=price-old>24,50 €</p><p class=price-tax>20,59 €</p>",
        "<p class=price hidden>€30.00</p><p class=price>€24.50</p>",
        "<p class=price>€24.50</p><p>Shipping: <b class=price>€4.90</b></p>",
    ],
)
def test_old_prices_and_other_sums_are_passed_over(markup):
    assert extract(HEADING, f"<div>{markup}</div>", BUY, cards()).price == "24.50"


@pytest.mark.parametrize(
    ("shown", "price", "currency"),
    [
        ("1.299,00 €", "1299.00", "EUR"),
        ("1&nbsp;299,00&nbsp;zł", "1299.00", "PLN"),
        ("CHF 1'299.50", "1299.50", "CHF"),
        ("US $1,299.00", "1299.00", "USD"),
        ("$1,299.00 CAD", "1299.00", "CAD"),
        ("$1,299", "1299", "$"),
        ("₹1,29,900", "129900", "INR"),
        ("1,299円", "1299", "JPY"),
        ("KWD 12.500", "12.50", "KWD"),
        ("1.299,- kr", "1299", "kr"),
        ("€<!-- -->24<!-- -->.50", "24.50", "EUR"),
        ("24€50", "24.50", "EUR"),
        ("<i>£</i><b>1,299</b><sup>50</sup>", "1299.50", "GBP"),
        ("<div>1.299</div> <div class=cents>50 €</div>", "1299.50", "EUR"),
        ("Size 42 € 24.50", "24.50", "EUR"),
        ("24,50 - 30,00 €", "24.50", "EUR"),
    ],
)
def test_a_price_is_read_as_its_country_writes_it(shown, price, currency):
    found = extract(HEADING, f"<div class=price>{shown}</div>", BUY)

    assert (found.price, found.currency) == (price, currency)


@pytest.mark.parametrize(
    ("markup", "availability"),
    [
        (BUY, "InStock"),
        ('<input type=submit value="In den Warenkorb">', "InStock"),
        (f"<select><option>XL: sold out</select>{BUY}", "InStock"),
        (f'<p class=stock style="display: none">Out of stock</p>{BUY}', "InStock"),
        (f"<p class=stock>Out of stock</p>{BUY}", "OutOfStock"),
        ("<button class=add-to-cart disabled>Sold out</button>", "OutOfStock"),
        ("<p>Nicht auf Lager</p>", "OutOfStock"),
        ("<p>Tell me when it is in stock</p>", None),
        ("", None),
    ],
)
def test_availability_needs_a_note_or_a_working_button(markup, availability):
    assert extract(HEADING, "<p class=price>€24.50</p>", markup).availability == availability


def test_placeholders_and_a_wrong_check_digit_are_left_empty():
    found = extract(ld(KETTLE | {"sku": "N/A", "brand": "{{ brand }}", "gtin13": "4006381333932"}))

    assert (found.price, found.sku, found.brand, found.gtin) == ("24.50", None, None, None)


@pytest.mark.parametrize(
    "page",
    [
        f"<h1>Pans</h1><p class=price>€5 - €50</p><a href=?stock>In stock</a>{cards()}",
        f"<h1>Pans</h1>{cards(2)}",
        f"<h1>Kitchen</h1>{ld([KETTLE, TOASTER])}",
        f"<h1>Kitchen</h1>{ld({'@type': 'ItemList', 'itemListElement': [KETTLE]})}",
        f"<h1>Welcome</h1>{ld(TOASTER | {'url': '/p/toaster'})}",
        f"<h1>Pans</h1>{ld({'@type': 'Product', 'name': 'Pans', 'offers': {'lowPrice': 5}})}"
        + cards(),
        f"<h1>About us</h1>{ld({'@type': 'Product', 'name': 'Potts', 'aggregateRating': {}})}",
        f"<h1>Tea at home</h1>{ld([{'@type': 'BlogPosting'}, KETTLE])}<p>It costs €24.50.</p>",
        "<h1>Delivery</h1><p>A parcel costs €4.90.</p>",
        "<h1>Plans</h1>" + "".join(f"<div><p class=price>${n}</p>{BUY}</div>" for n in (5, 9, 20)),
    ],
)
def test_a_page_that_is_not_about_one_product_gives_nothing(page):
    assert extract(page) == Product()


def test_an_advert_on_the_home_page_is_not_its_product():
    page = "<h1>Summer sale</h1><p class=price>€24.50</p><a href=/p/kettle>Buy now</a>"

    assert extract(page, url="https://shop.example/en/") == Product()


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

    assert extract_product(URL, content_type, body) == Product("Чайник", "990", "UAH")


def test_a_body_that_is_not_html_gives_nothing():
    assert extract_product(URL, "application/json", ld(KETTLE).encode()) == Product()


MONSTERS = {
    "deep markup": "<div>" * 50_000,
    "deep JSON": ld("[" * 100_000),
    "endless string": ld('{"a": "' + '\\" ' * 50_000),
    "long numbers": ld('{"price": ' + "9" * 50_000 + "}") + "<p>€" + "9" * 50_000,
    "circular offers": ld({"@type": "Offer", "@id": "#a", "offers": [{"@id": "#a"}] * 5000}),
}


@pytest.mark.parametrize("name", MONSTERS)
def test_a_monstrous_part_does_not_cost_the_rest(name):
    assert extract(ld(KETTLE), HEADING, MONSTERS[name]).price == "24.50"


def test_a_tag_that_is_too_slow_to_build_forfeits_the_page():
    attributes = " ".join(f"a{number}=1" for number in range(50_000))

    assert extract(ld(KETTLE), f"<p {attributes}>") == Product()


KEYS = "@type @id @graph @value name offers price priceCurrency sku gtin brand url hasVariant"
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
PARTS = st.sampled_from(FRAGMENTS) | objects(JSON).map(lambda fields: ld(KETTLE | fields))


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(st.lists(PARTS, max_size=12), st.binary(max_size=20))
def test_any_body_gives_fields_that_are_well_formed_or_empty(parts, noise):
    found = extract_product(URL, "text/html", "".join(parts).encode() + noise)

    assert all(value is None or value.strip().encode() for value in astuple(found))
    assert found.price is None or (Decimal(found.price) > 0 and "E" not in found.price)
    assert found.availability in ("InStock", "OutOfStock", None)
