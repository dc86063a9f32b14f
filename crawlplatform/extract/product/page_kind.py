"""Tells a page about one product from a home page, a listing or an article."""

import re

from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.shown_facts import shown_availability, shown_sku
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import likeness
from crawlplatform.extract.product.view import View

NEAR = 600  # characters from the heading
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
    return _is_declared(metadata, view) or _is_on_sale(metadata, view, prices)


def _is_declared(metadata: Metadata, view: View) -> bool:
    """As a product, though with no price or code to show for it."""
    names = (claim.name for claim in metadata.products if claim.name)
    is_headed = any(likeness(name, view.name or name) > 0.5 for name in names)
    return metadata.says_product or (is_headed and not metadata.says_otherwise)


def _is_listing(view: View, price: Amount | None) -> bool:
    """Its heading is followed by other products, and not by a price and a button of its own."""
    start = view.heading.end if view.heading else 0
    cards = [card.start for card in view.regions.listed if card.start >= start]
    if len(cards) < 2:
        return False
    return not (price and price.start < cards[0] and view.buy_buttons)


def _is_on_sale(metadata: Metadata, view: View, prices: ShownPrices) -> bool:
    """With nothing to vouch for it, a price needs some other sign of a sale."""
    price = prices.best
    if price is None or (len(view.buy_buttons) not in (1, 2) and _has_rivals(price, prices)):
        return False
    is_prominent = price.labelled and view.distance(price.start) < NEAR
    if metadata.says_otherwise or HOME.fullmatch(view.url):
        return is_prominent and any(button.tag != "a" for button in view.buy_buttons)
    if is_prominent or metadata.loose.prices:
        return True
    return not view.in_prose(price) and bool(shown_availability(view) or shown_sku(view))


def _has_rivals(price: Amount, prices: ShownPrices) -> bool:
    """A table of plans, or a menu, has several prices that are all set alike."""
    rivals = {each.money for each in prices.ranked if _setting(each) == _setting(price)}
    return len(rivals) > 2


def _setting(amount: Amount) -> list[tuple[str, str]]:
    return [(box.tag, box.hints) for box in amount.box.lineage(2)]
