"""Takes each field of a product from its best source."""

from collections.abc import Callable

from crawlplatform.extract.content_type import is_html_body
from crawlplatform.extract.document import parse_html
from crawlplatform.extract.product.model import Availability, ExtractedProduct, Money, ProductData
from crawlplatform.extract.product.money import decimal_string
from crawlplatform.extract.product.price import choose_price
from crawlplatform.extract.product.sources import Sources
from crawlplatform.extract.product.values import T, first

MAX_BYTES = 8 * 2**20
MAX_TAGS = 200_000
PUBLIC_ID_LENGTHS = range(4, 11)


def extract_product(url: str, content_type: str, body: bytes) -> ExtractedProduct:
    """Every field is None unless the body is a page about one product."""
    if not is_html_body(content_type, body):
        return ExtractedProduct()
    sources = Sources.read(url, parse_html(content_type, _truncate(body)))
    if sources is None:
        return ExtractedProduct()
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


def _truncate(body: bytes) -> bytes:
    """Limit the tags too, since the parser may search all open elements for each stray tag."""
    head = body[:MAX_BYTES]
    if head.count(b"<") <= MAX_TAGS:
        return head
    return b"<".join(head.split(b"<", MAX_TAGS)[:-1])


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
