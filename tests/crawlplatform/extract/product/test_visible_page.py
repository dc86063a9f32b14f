import pytest

from crawlplatform.extract.product import ExtractedProduct
from tests.support.products import BUY, HEADING, KETTLE, PROSE, TOASTER, cards, extract, ld, og


def test_missing_fields_are_not_taken_from_related_products():
    related = (
        f"<section><h2>You may also like</h2><p class=price>€9.00<p>SKU: T-2</p>{BUY}</section>"
    )

    found = extract(og(og__type="product"), HEADING, related, f"<div id=upsell>{cards()}</div>")

    assert found == ExtractedProduct(name="Copper kettle")


@pytest.mark.parametrize(
    "markup",
    [
        "<del>€30.00</del><ins>€24.50</ins>",
        "<s><span class=price>€30.00</span></s> €24.50",
        '<b style="text-decoration: line-through">€30.00</b> <b>€24.50</b>',
        "<span class=oldPrice>30,00 €</span><span class=price>24,50 €</span>",
        "<p>RRP: €30.00</p><p>Now €24.50</p><p>You save €5.50</p>",
        "<span class=a1>€30.00</span> <span class=b2>€24.50</span>",
        "<p>Fitting</p><p>€60.00</p><p>RRP €30.00 €24.50</p>",
        "<p class=price>€2.10 / month</p><p class=price>€24.50</p>",
        "<p class=price>20,59 € excl. VAT</p><p class=price>24,50 €</p>",
        "<p class=price-old>24,50 €</p><p class=price-tax>20,59 €</p>",
        "<p class=price hidden>€30.00</p><p class=price>€24.50</p>",
        "<p class=price>€24.50</p><p>Shipping: <b class=price>€4.90</b></p>",
    ],
)
def test_old_prices_and_other_amounts_are_ignored(markup):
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
        ("0,125 €", "0.125", "EUR"),
        ("2\uff0c450円", "2450", "JPY"),
        ("\u0662\u0664\u066b\u0665\u0660 SAR", "24.50", "SAR"),
        ("\u200f24.50\u200f ₪", "24.50", "ILS"),
        ("2 450 <i class=icon>a</i>", "2450", None),
    ],
)
def test_a_price_is_read_as_its_country_writes_it(shown, price, currency):
    found = extract(HEADING, f"<div class=price>{shown}</div>", BUY)

    assert (found.price, found.currency) == (price, currency)


@pytest.mark.parametrize(
    "page",
    [
        f"{HEADING}<p>€24.50</p>",
        f"{HEADING}<table><tr><td>Preis<td>24,50</table>",
        f"{HEADING}<p data-testid=product-price>24,50</p>",
        f"{HEADING}<p class=price>€24.50</p><p>Sold out</p>{cards()}",
        f"{HEADING}<p>Free shipping <b class=price>€24.50</b></p>{BUY}",
        f"{HEADING}<p>Precio con descuento: <b class=price>24,50 €</b></p>{BUY}",
        f"{HEADING}<div class=with-menu><p class=price>€24.50</p>{BUY}{PROSE}</div>",
        f"{HEADING}{PROSE * 8}<p class=price>€24.50</p>{BUY}",
        f"{HEADING}{PROSE}<form action=/cart/add><p class=price>€24.50</p><button>Shto</button>",
        f"{og(og__type='article')}{HEADING}<p class=price>€24.50</p><a href=#>Add to cart</a>",
        f"<div>Copper kettle</div><p class=price>€24.50</p>{BUY}",
        f"<meta itemprop=price content=24.50>{HEADING}",
        f"{og(og__type='product')}{HEADING}{PROSE * 8}{'<p class=price>€24.50</p>' * 2}",
    ],
)
def test_a_product_is_recognised_on_a_page_with_few_signs_of_one(page):
    assert extract(page).price == "24.50"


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
        ("<button class='disabled:opacity-50'>Add to cart</button>", "InStock"),
        ("<button disabled>Loading... Add to cart</button>", "InStock"),
        ("<button disabled>Add to cart</button><input name=qty>", None),
        ("<p>Select a size</p><button disabled>Add to cart</button>", "InStock"),
        ("<p>Ships within 2-3 days</p>", "InStock"),
        ("<a href=/mail>Contact seller</a>", "InStock"),
        ("<input name=qty value=1>", "InStock"),
        ("<input name=qty value=1><button class=add-to-cart>Notify me</button>", None),
        ("<p><b>Sale</b> <b>Sold out</b></p>", None),
        ("", None),
    ],
)
def test_availability_needs_a_note_or_a_working_button(markup, availability):
    assert extract(HEADING, "<p class=price>€24.50</p>", markup).availability == availability


@pytest.mark.parametrize(
    ("markup", "availability"),
    [
        ("<p>Sold out</p>", "OutOfStock"),
        (f"<p class=stock>Sold out</p>{BUY}", "InStock"),
        (f"{PROSE}<p>Sold out</p>", "InStock"),
    ],
)
def test_only_a_prominent_note_without_a_button_overrides_the_metadata(markup, availability):
    assert extract(ld(KETTLE), HEADING, markup).availability == availability


@pytest.mark.parametrize(
    "page",
    [
        f"<div style='display: none'>{HEADING}<p class=price>€24.50</p>{BUY}{PROSE}</div>",
        f"""{HEADING}<div><h4><a href=/finance><img src=a.png>Finance</a></h4>
            <p class=price>€24.50</p><input name=qty>{BUY}</div>""",
        f"{HEADING}<p>SKU: K-17</p>{cards()}<p class=price>€24.50</p>{BUY}",
    ],
    ids=["hidden until loaded", "panel that resembles a card", "accessories come first"],
)
def test_the_main_product_is_not_mistaken_for_something_else(page):
    found = extract(page)

    assert (found.price, found.availability) == ("24.50", "InStock")


@pytest.mark.parametrize(
    ("more", "availability"),
    [
        ("", "InStock"),
        ("<a href=/warenkorb/>0</a>", None),
        ("<a class=mini-cart href=#>0</a>", None),
        ("<button disabled>Buy now</button>", None),
        (f"{PROSE * 3}<p>This item is sold out, but do ask us about others.</p>", None),
    ],
)
def test_what_a_site_with_no_cart_lists_at_a_price_is_on_offer(more, availability):
    menu = "".join(f"<a href=/ads/{number}>Category</a>" for number in range(20))

    found = extract(
        f"<nav>{menu}</nav>", HEADING, "<p class=price>€ 20,-</p><p>SKU: K-17</p>", more
    )

    assert (found.price, found.availability) == ("20", availability)


def test_a_sold_out_product_needs_no_price():
    found = extract(HEADING, "<p>Currently unavailable</p><p>SKU: K-17</p>", cards())

    assert found == ExtractedProduct("Copper kettle", availability="OutOfStock", sku="K-17")


def test_placeholders_and_a_wrong_check_digit_are_left_empty():
    found = extract(ld(KETTLE | {"sku": "N/A", "brand": "{{ brand }}", "gtin13": "4006381333932"}))

    assert (found.price, found.sku, found.brand, found.gtin) == ("24.50", None, None, None)


@pytest.mark.parametrize(
    "page",
    [
        f"<h1>Pans</h1><p class=price>€5 - €50</p><a href=?stock>In stock</a>{cards()}",
        f"<h1>Pans</h1>{cards(2)}",
        f"<h1>Pans</h1><div class=price-slider><p>€5</p><p>€50</p></div>{cards()}",
        f"<h1>Pans</h1><p><a class=price href=?max=20>€20</a></p>{cards()}",
        f"<h1>Pans</h1><p>Free delivery over €50</p>{cards()}",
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
    assert extract(page) == ExtractedProduct()


def test_an_advert_on_the_home_page_is_not_its_product():
    page = "<h1>Summer sale</h1><p class=price>€24.50</p><a href=/p/kettle>Buy now</a>"

    assert extract(page, url="https://shop.example/en/") == ExtractedProduct()
