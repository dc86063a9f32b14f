"""Takes each field from its best source: JSON-LD, microdata, OpenGraph, then the visible page."""

from lxml.html import HtmlElement

from crawlplatform.extract.document import is_html_body, parse_html
from crawlplatform.extract.product import shown_facts
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.model import ExtractedProduct, Money, ProductData
from crawlplatform.extract.product.money import decimal_string
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.page_kind import is_about_one_product
from crawlplatform.extract.product.reconcile import choose_price
from crawlplatform.extract.product.shown_price import read_prices
from crawlplatform.extract.product.values import clean_text, first
from crawlplatform.extract.product.view import VisiblePage

MAX_BYTES = 8 * 2**20
MAX_TAGS = 200_000


def extract_product(url: str, content_type: str, body: bytes) -> ExtractedProduct:
    """Every field is None unless the body is a page about one product."""
    if not is_html_body(content_type, body):
        return ExtractedProduct()
    page = parse_html(content_type, _truncate(body))
    tags = OpenGraph(page)
    view = VisiblePage(url, page, _titles(page, tags))
    metadata, prices = Metadata.read(page, tags, view), read_prices(view)
    if not is_about_one_product(metadata, view, prices):
        return ExtractedProduct()
    return _product(metadata.sources, view, choose_price(metadata.sources, prices), tags.title)


def _truncate(body: bytes) -> bytes:
    """Limit the tags too, since the parser may search all open elements for each stray tag."""
    head = body[:MAX_BYTES]
    if head.count(b"<") <= MAX_TAGS:
        return head
    return b"<".join(head.split(b"<", MAX_TAGS)[:-1])


def _titles(page: HtmlElement, tags: OpenGraph) -> list[str]:
    return list(filter(None, [tags.title, clean_text(page.findtext(".//title") or "")]))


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
