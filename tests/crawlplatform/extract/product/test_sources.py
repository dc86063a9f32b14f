import pytest

from crawlplatform.extract.product import ExtractedProduct
from tests.support.products import GTIN, HEADING, KETTLE, OFFER, TOASTER, WRITTEN, extract, ld, og


def test_json_ld_gives_all_seven_fields():
    product = KETTLE | {"gtin13": GTIN, "brand": {"@type": "Brand", "name": "Potts &amp; Co"}}

    assert extract(ld(product)) == ExtractedProduct(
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

    assert found == ExtractedProduct(
        "Kettle", "1299.00", "EUR", "OutOfStock", "K-17", GTIN, "Potts"
    )


def test_opengraph_gives_all_seven_fields():
    tags = og(og__title="Kettle", product__price__amount="24.500000", og__price__currency="usd")
    tags += og(product__availability="out of stock", product__retailer_item_id="K-17")
    tags += og(product__ean=GTIN, product__brand="Potts")

    assert extract(tags) == ExtractedProduct(
        "Kettle", "24.50", "USD", "OutOfStock", "K-17", GTIN, "Potts"
    )


def test_the_visible_page_gives_all_seven_fields():
    found = extract(f"""
        <header><a href=/cart>Cart: <b class=price>£3.00</b></a></header>
        {HEADING}<p>Free delivery over £50</p><p class=price>£24.50</p><p>In stock</p>
        <table><tr><th>Brand<td>Potts<tr><th>Item no.<td>K-17<tr><th>EAN<td>{GTIN}</table>""")

    assert found == ExtractedProduct(
        "Copper kettle", "24.50", "GBP", "InStock", "K-17", GTIN, "Potts"
    )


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
        [WRITTEN.replace('"K-17",', '"K-17"')],
        [WRITTEN.replace(",", "\n")],
        [WRITTEN[:-1]],
        [WRITTEN.replace('"', "'")],
        ['{"@type": "WebSite"} ' + WRITTEN.replace(",", "")],
        [WRITTEN.replace('"sku"', '"weight": , /* none */ "url": "http://a/p/kettle", "sku"')],
        [WRITTEN.replace('"sku"', '"description": "Two\nlines \\d", "sku"')],
        [[{"@type": "BreadcrumbList"}, KETTLE]],
        [{"@type": "ItemPage", "mainEntity": KETTLE | {"@type": ["Thing", "schema:Product"]}}],
        [{"@graph": [KETTLE | {"offers": {"@id": "#offer"}}, OFFER | {"@id": "#offer"}]}],
        [OFFER | {"itemOffered": {"@type": "Product", "name": "Copper kettle", "sku": "K-17"}}],
    ],
)
def test_json_ld_is_read_however_it_is_wrapped_or_broken(blocks):
    assert extract(*map(ld, blocks)) == ExtractedProduct(
        "Copper kettle", "24.50", "EUR", "InStock", "K-17"
    )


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
        ({"price": 19.989999999999998}, "19.99", None),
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
        ("30.00", "<b>€30.00</b> <b class=special>€24.50</b>", "24.50"),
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
def test_related_products_in_the_metadata_are_ignored(metadata):
    found = extract(HEADING, metadata)

    assert (found.name, found.price, found.sku) == ("Copper kettle", "24.50", "K-17")
