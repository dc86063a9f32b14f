"""Takes each field from its best source: JSON-LD, microdata, OpenGraph, then the visible page."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from crawlplatform.extract.document import is_html_body, parse_html
from crawlplatform.extract.product import shown_facts
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.model import ExtractedProduct, Money, ProductData
from crawlplatform.extract.product.money import CENT, decimal_string, is_code
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.page_kind import is_about_one_product
from crawlplatform.extract.product.shown_price import ShownPrices, read_prices
from crawlplatform.extract.product.values import clean_text, first
from crawlplatform.extract.product.view import VisiblePage

MAX_BYTES = 8 * 2**20
MAX_TAGS = 200_000
TAX_RATES = [Decimal(percent) / 100 for percent in (*range(4, 28), "5.5", "7.7", "8.1", "25.5")]
RETAIL_CENTS = {0, 49, 50, 90, 95, 98, 99}  # shops pick these endings for prices that include tax


def extract_product(url: str, content_type: str, body: bytes) -> ExtractedProduct:
    """Every field is None unless the body is a page about one product."""
    if not is_html_body(content_type, body):
        return ExtractedProduct()
    page = parse_html(content_type, _truncate(body))
    tags = OpenGraph(page)
    titles = filter(None, [tags.title, clean_text(page.findtext(".//title") or "")])
    view = VisiblePage(url, page, list(titles))
    metadata, prices = Metadata.read(page, tags, view), read_prices(view)
    if not is_about_one_product(metadata, view, prices):
        return ExtractedProduct()
    return _product(metadata.sources, view, _choose_price(metadata.sources, prices), tags.title)


def _truncate(body: bytes) -> bytes:
    """Limit the tags too, since the parser may search all open elements for each stray tag."""
    head = body[:MAX_BYTES]
    if head.count(b"<") <= MAX_TAGS:
        return head
    return b"<".join(head.split(b"<", MAX_TAGS)[:-1])


def _product(
    sources: list[ProductData], view: VisiblePage, price: Money | None, title: str | None
) -> ExtractedProduct:
    availability = first(source.availability for source in sources)
    availability = availability or shown_facts.shown_availability(view)
    return ExtractedProduct(
        name=first(source.name for source in sources) or view.name or title,
        price=decimal_string(price.amount) if price else None,
        currency=price.currency if price else None,
        availability=availability.value if availability else None,
        sku=first(source.sku for source in sources) or shown_facts.shown_sku(view),
        gtin=first(source.gtin for source in sources) or shown_facts.shown_gtin(view),
        brand=first(source.brand for source in sources) or shown_facts.shown_brand(view),
    )


def _choose_price(sources: list[ProductData], shown: ShownPrices) -> Money | None:
    stated = [price for source in sources for price in source.prices]
    price = _confirmed_price(stated, shown) or _unconfirmed_price(stated, shown)
    return price and replace(price, currency=_currency(price, sources, shown))


def _confirmed_price(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Return the metadata price that the page shows most prominently, if it shows any."""
    if best := shown.best:
        on_page = {each.money.amount for each in shown.ranked}
        for price in stated:
            # If 1299 is on the page too, it is not 12.99 in cents.
            if price.amount == best.money.amount * 100 and price.amount in on_page:
                return price
            if best.money.amount in _interpretations(price.amount):
                is_exact = price.amount == best.money.amount
                return price if is_exact else replace(price, amount=best.money.amount)
    by_amount = {price.amount: price for price in reversed(stated)}
    return first(by_amount.get(each.money.amount) for each in shown.ranked)


def _unconfirmed_price(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Trust the metadata, unless the page shows its price as the old one."""
    current = first(price for price in stated if price.amount not in shown.old)
    return current or (shown.best.money if shown.best else first(stated))


def _interpretations(amount: Decimal) -> Iterator[Decimal]:
    """Yield the prices that a page might show for an amount in its metadata.

    The amount may be unrounded, in cents, before tax, or have a point between its thousands.
    """
    yield from (amount, amount.quantize(CENT))
    if amount.as_tuple().exponent == 0:
        yield amount.scaleb(-2)
    elif amount.as_tuple().exponent == -3:
        yield amount.scaleb(3)
    if amount * 100 % 100 not in RETAIL_CENTS:
        for rate in TAX_RATES:
            gross = (amount * (1 + rate)).quantize(CENT)
            yield from (gross - CENT, gross, gross + CENT)


def _currency(price: Money, sources: list[ProductData], shown: ShownPrices) -> str | None:
    """Prefer a currency code from any source to a sign such as $."""
    if price.currency and is_code(price.currency):
        return price.currency
    stated = (source.currency for source in sources)
    on_page = (each.money.currency for each in shown.ranked if each.money.amount == price.amount)
    named = list(filter(None, [price.currency, *stated, *on_page]))
    return first(each for each in named if is_code(each)) or first(named)
