"""Tells a page about one product from a home page, a listing or an article."""

import re

from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.model import ProductData
from crawlplatform.extract.product.shown import Shown
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import similarity
from crawlplatform.extract.product.view import VisiblePage
from crawlplatform.extract.product.vocabulary import FILTER_HINT

NEAR = 600  # characters from the heading
RIGHT_UNDER = 100
DASHES = ("-", "\u2013", "\u2014")
CHOICES = {"a", "label", "option"}
TO_CART = re.compile(r"\A(#|javascript:|\Z)|cart|basket", re.I)
HOME = re.compile(r"\w+://[^/]+(/[a-z]{2}([-_][a-zA-Z]{2})?)?/?")


def is_about_one_product(
    metadata: Metadata, embedded: list[ProductData], view: VisiblePage, shown: Shown
) -> bool:
    prices = shown.prices
    if any(each.has_code for each in metadata.products):
        return True
    if detailed := [each for each in metadata.products if each.has_details]:
        # A category may be marked up as one product with a range of prices.
        is_range = all(each.is_range and not each.brand for each in detailed)
        return not (is_range and _is_listing(view, prices.best))
    if metadata.tags.prices and (metadata.is_product_type or not metadata.is_other_type):
        return True
    if shown.stock.is_plainly_gone and (shown.sku or shown.gtin or shown.brand):
        return True  # it has no price, and suggests other products
    if prices.best and len(set(shown.codes.certain)) == 1 and _may_be_product(metadata, view):
        return True  # a listing has its codes inside its cards
    if _is_listing(view, prices.best):
        return False
    if len(metadata.loose.prices) == 1 and _may_be_product(metadata, view):
        return True
    if _may_be_product(metadata, view) and _has_embedded_price(embedded, view):
        return True
    return _is_declared_product(metadata, view) or _is_for_sale(metadata, view, shown)


def _has_embedded_price(embedded: list[ProductData], view: VisiblePage) -> bool:
    """Whether the data has a price for what the heading or title names, or for the one button."""
    priced = [each for each in embedded if each.prices]
    if priced and len(view.buy_buttons) == 1:
        return True
    names = [view.name or "", *view.title_parts]
    return any(similarity(each.name or "", name) > 0.5 for each in priced for name in names)


def _is_declared_product(metadata: Metadata, view: VisiblePage) -> bool:
    """Whether the metadata declares a product, even without a price or a code."""
    names = (each.name for each in metadata.products if each.name)
    matches_heading = any(similarity(name, view.name or name) > 0.5 for name in names)
    return metadata.is_product_type or (matches_heading and not metadata.is_other_type)


def _is_listing(view: VisiblePage, price: Amount | None) -> bool:
    """Whether the heading is followed by product cards, and not by a price of its own."""
    start = view.heading.end if view.heading else 0
    cards = [card.start for card in view.regions.listing_cards if card.start >= start]
    if len(cards) < 2:
        return False
    if price is None or price.start >= cards[0]:
        return True
    return not (view.buy_buttons or _is_price_tag(view, price))


def _is_price_tag(view: VisiblePage, price: Amount) -> bool:
    """Whether the price is alone on a line under the heading, and is not a filter's bound."""
    if view.distance(price.start) > (NEAR if price.labelled else RIGHT_UNDER):
        return False
    if any(box.tag in CHOICES or FILTER_HINT.search(box.hints) for box in price.box.ancestry(4)):
        return False
    before, after = view.layout.before(price.start), view.layout.after(price.end)
    is_bound = before.rstrip().endswith(DASHES) or after.lstrip().startswith(DASHES)
    return not is_bound and len((before + after).strip()) <= (20 if price.labelled else 2)


def _may_be_product(metadata: Metadata, view: VisiblePage) -> bool:
    """False for a home page, and for one that declares itself an article or a listing."""
    return not (metadata.is_other_type or HOME.fullmatch(view.url))


def _adds_to_cart(button: Box) -> bool:
    """False for an advert's "Buy now", which only links to the product's page."""
    return button.tag != "a" or bool(TO_CART.search(button.element.get("href", "")))


def _is_for_sale(metadata: Metadata, view: VisiblePage, shown: Shown) -> bool:
    """Without metadata, a price counts only with another sign that something is for sale."""
    prices, price = shown.prices, shown.prices.best
    if price is None or (len(view.buy_buttons) not in (1, 2) and _is_price_table(price, prices)):
        return False
    is_prominent = price.labelled and view.distance(price.start) < NEAR
    if not _may_be_product(metadata, view):
        return is_prominent and any(map(_adds_to_cart, view.buy_buttons))
    if is_prominent or metadata.loose.prices or _is_price_tag(view, price):
        return True
    has_stock = shown.stock.stated or (view.buy_buttons and shown.stock.implied)
    stands_out = view.distance(price.start) == 0 or not view.in_prose(price)
    return stands_out and bool(has_stock or shown.sku or shown.codes.in_url)


def _is_price_table(price: Amount, prices: ShownPrices) -> bool:
    """A table of plans, or a menu, has several prices with the same markup."""
    similar = {each.money for each in prices.ranked if _markup(each) == _markup(price)}
    return len(similar) > 2


def _markup(amount: Amount) -> list[tuple[str, str]]:
    return [(box.tag, box.hints) for box in amount.box.ancestry(2)]
