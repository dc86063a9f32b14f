"""Takes each field of a product from its best source."""

from collections.abc import Callable

from crawlplatform.extract.content_type import is_html_body
from crawlplatform.extract.document import parse_html
from crawlplatform.extract.product.model import Availability, ExtractedProduct, Money, ProductData
from crawlplatform.extract.product.money import decimal_string
from crawlplatform.extract.product.price import choose_price
from crawlplatform.extract.product.sources import Sources
from crawlplatform.extract.product.values import T, first
from crawlplatform.extract.size import start_of

MAX_BYTES = 8 * 2**20
MAX_TAGS = 200_000
PUBLIC_ID_LENGTHS = range(4, 11)


def extract_product(url: str, content_type: str, body: bytes) -> ExtractedProduct:
    """Every field is None unless the body is a page about one product."""
    return read_product(url, content_type, body)[0]


def read_product(url: str, content_type: str, body: bytes) -> tuple[ExtractedProduct, str]:
    """Return the product, and the limit that left a part of the page unread, if one did."""
    if not is_html_body(content_type, body):
        return ExtractedProduct(), ""
    start = start_of(body, MAX_BYTES, MAX_TAGS)
    root, limit = parse_html(content_type, start)
    if len(start) < len(body):
        limit = f"bytes = {MAX_BYTES}" if len(start) == MAX_BYTES else f"tags = {MAX_TAGS}"
    sources = Sources.read(url, root)
    return _combine(sources) if sources else ExtractedProduct(), limit


def _combine(sources: Sources) -> ExtractedProduct:
    price, availability = _price(sources), _availability(sources)
    return ExtractedProduct(
        name=_best(sources, lambda each: each.name, sources.title),
        price=decimal_string(price.amount) if price else None,
        currency=price.currency if price else None,
        availability=availability.value if availability else None,
        sku=_sku(sources),
        gtin=_best(sources, lambda each: each.gtin, sources.shown.gtin),
        brand=_best(sources, lambda each: each.brand, sources.shown.brand),
    )


def _best(sources: Sources, field: Callable[[ProductData], T | None], shown: T | None) -> T | None:
    stated = first(map(field, [*sources.variant, *sources.metadata]))
    return stated or shown or first(map(field, sources.embedded))


def _price(sources: Sources) -> Money | None:
    trusted = sources.variant if any(each.prices for each in sources.variant) else sources.metadata
    return choose_price(trusted, [*sources.metadata, *sources.embedded], sources.shown.prices)


def _availability(sources: Sources) -> Availability | None:
    stock = sources.shown.stock
    # Many templates write InStock in the metadata of every product.
    if stock.is_plainly_gone and not any(each.availability for each in sources.variant):
        return Availability.OUT_OF_STOCK
    return _best(sources, lambda each: each.availability, stock.stated) or stock.implied


def _sku(sources: Sources) -> str | None:
    """A code that the page shows as the product's own beats one that only machines see."""
    shown = sources.shown.codes
    stated = [each.sku for each in sources.metadata if each.sku]
    return first(
        [
            *(each.sku for each in sources.variant),
            *filter(shown.includes, stated),
            *shown.certain,
            *stated,
            *shown.labelled,
            *shown.marked,
            *(each.sku for each in sources.embedded),
            *shown.in_url,
            *shown.others,
            *(each.internal_id for each in (*sources.variant, *sources.metadata)),
            sources.shared_id,
            *(each.internal_id for each in sources.embedded if _has_public_id(each)),
        ]
    )


def _has_public_id(product: ProductData) -> bool:
    """The id that a shop sends to analytics is often its SKU. A long one is a database's key."""
    return not product.variants and len(product.internal_id or "") in PUBLIC_ID_LENGTHS
