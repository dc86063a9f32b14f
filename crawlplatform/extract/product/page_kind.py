"""Tells a page about one product from a home page, a listing or an article."""

import re

from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.shown_facts import shown_availability, shown_sku
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import likeness
from crawlplatform.extract.product.view import View
from crawlplatform.extract.product.vocabulary import FILTER_HINT

NEAR = 600  # characters from the heading
RIGHT_UNDER = 100
DASHES = ("-", "\u2013", "\u2014")
CHOICES = {"a", "label", "option"}
TO_CART = re.compile(r"\A(#|javascript:|\Z)|cart|basket", re.I)
HOME = re.compile(r"\w+://[^/]+(/[a-z]{2}([-_][a-zA-Z]{2})?)?/?")


def is_about_one_product(metadata: Metadata, view: View, prices: ShownPrices) -> bool:
    if any(claim.sku or claim.gtin for claim in metadata.products):
        return True
    if concrete := [claim for claim in metadata.products if claim.is_concrete]:
        # A category may be marked up as one product with a range of prices.
        is_vague = all(claim.is_range and not claim.brand for claim in concrete)
        return not (is_vague and _is_listing(view, prices.best))
    if metadata.tags.prices and (metadata.says_product or not metadata.says_otherwise):
        return True
    if _is_listing(view, prices.best):
        return False
    if len(metadata.loose.prices) == 1 and not (metadata.says_otherwise or _is_home(view)):
        return True
    return _is_declared(metadata, view) or _is_on_sale(metadata, view, prices)


def _is_declared(metadata: Metadata, view: View) -> bool:
    """As a product, though with no price or code to show for it."""
    names = (claim.name for claim in metadata.products if claim.name)
    is_headed = any(likeness(name, view.name or name) > 0.5 for name in names)
    return metadata.says_product or (is_headed and not metadata.says_otherwise)


def _is_listing(view: View, price: Amount | None) -> bool:
    """Its heading is followed by other products, and not by a price of its own."""
    start = view.heading.end if view.heading else 0
    cards = [card.start for card in view.regions.listed if card.start >= start]
    if len(cards) < 2:
        return False
    if price is None or price.start >= cards[0]:
        return True
    return not (view.buy_buttons or _is_price_tag(view, price))


def _is_price_tag(view: View, price: Amount) -> bool:
    """One sum on a line of its own under the heading, and not a bound of a listing's filter."""
    if view.distance(price.start) > (NEAR if price.labelled else RIGHT_UNDER):
        return False
    if any(box.tag in CHOICES or FILTER_HINT.search(box.hints) for box in price.box.lineage(4)):
        return False
    before, after = view.layout.before(price.start), view.layout.after(price.end)
    is_bound = before.rstrip().endswith(DASHES) or after.lstrip().startswith(DASHES)
    return not is_bound and len((before + after).strip()) <= (20 if price.labelled else 2)


def _is_home(view: View) -> bool:
    return bool(HOME.fullmatch(view.url))


def _fills_cart(button: Box) -> bool:
    """An advert's "Buy now" is a link to the product's own page."""
    return button.tag != "a" or bool(TO_CART.search(button.element.get("href", "")))


def _is_on_sale(metadata: Metadata, view: View, prices: ShownPrices) -> bool:
    """With nothing to vouch for it, a price needs some other sign of a sale."""
    price = prices.best
    if price is None or (len(view.buy_buttons) not in (1, 2) and _has_rivals(price, prices)):
        return False
    is_prominent = price.labelled and view.distance(price.start) < NEAR
    if metadata.says_otherwise or _is_home(view):
        return is_prominent and any(map(_fills_cart, view.buy_buttons))
    if is_prominent or metadata.loose.prices or _is_price_tag(view, price):
        return True
    return not view.in_prose(price) and bool(shown_availability(view) or shown_sku(view))


def _has_rivals(price: Amount, prices: ShownPrices) -> bool:
    """A table of plans, or a menu, has several prices that are all set alike."""
    rivals = {each.money for each in prices.ranked if _setting(each) == _setting(price)}
    return len(rivals) > 2


def _setting(amount: Amount) -> list[tuple[str, str]]:
    return [(box.tag, box.hints) for box in amount.box.lineage(2)]
