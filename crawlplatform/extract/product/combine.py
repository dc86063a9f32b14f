"""Asks each source in turn: JSON-LD, microdata, OpenGraph, and then the visible page."""

from lxml.html import HtmlElement

from crawlplatform.extract.document import holds_html, parse_html
from crawlplatform.extract.product import shown_facts
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.model import Claim, Money, Product
from crawlplatform.extract.product.money import decimal_string
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.page_kind import is_about_one_product
from crawlplatform.extract.product.reconcile import settle_price
from crawlplatform.extract.product.shown_price import read_prices
from crawlplatform.extract.product.values import clean_text, first
from crawlplatform.extract.product.view import View

MOST_BYTES = 8 * 2**20
MOST_TAGS = 200_000


def extract_product(url: str, content_type: str, body: bytes) -> Product:
    """Every field is None unless the body is a page about one product."""
    if not holds_html(content_type, body):
        return Product()
    page = parse_html(content_type, _within_limits(body))
    tags = OpenGraph(page)
    view = View(url, page, _titles(page, tags))
    metadata, prices = Metadata.read(page, tags, view), read_prices(view)
    if not is_about_one_product(metadata, view, prices):
        return Product()
    return _product(metadata.claims, view, settle_price(metadata.claims, prices), tags.title)


def _within_limits(body: bytes) -> bytes:
    """The parser may search all the open elements for each stray tag."""
    head = body[:MOST_BYTES]
    if head.count(b"<") <= MOST_TAGS:
        return head
    return b"<".join(head.split(b"<", MOST_TAGS)[:-1])


def _titles(page: HtmlElement, tags: OpenGraph) -> list[str]:
    return list(filter(None, [tags.title, clean_text(page.findtext(".//title") or "")]))


def _product(claims: list[Claim], view: View, price: Money | None, title: str | None) -> Product:
    availability = first(claim.availability for claim in claims)
    availability = availability or shown_facts.shown_availability(view)
    return Product(
        name=first(claim.name for claim in claims) or view.name or title,
        price=decimal_string(price.amount) if price else None,
        currency=price.currency if price else None,
        availability=availability.value if availability else None,
        sku=first(claim.sku for claim in claims) or shown_facts.shown_sku(view),
        gtin=first(claim.gtin for claim in claims) or shown_facts.shown_gtin(view),
        brand=first(claim.brand for claim in claims) or shown_facts.shown_brand(view),
    )
