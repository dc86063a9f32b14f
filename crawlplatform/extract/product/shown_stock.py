"""Reads whether a product can be ordered, from the notes and controls around its heading."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.controls import is_quantity_field
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.model import Availability
from crawlplatform.extract.product.view import VisiblePage

STOCK_DISTANCE = 1500  # characters from the heading
PROMINENT = 200
MIN_SITE_LINKS = 20  # a page with fewer has no menu, where a cart would be
CONDITIONAL = re.compile(r"\b(if|when|once|back|notify|wenn|si)\b|\?", re.I)
# Shopify's themes write both badges, and leave it to a style sheet to show one of them or none.
BADGES = re.compile(r"\bsale\s+sold out", re.I)


@dataclass(frozen=True)
class ShownStock:
    stated: Availability | None = None  # by a note, where no buy button says otherwise
    implied: Availability | None = None  # by a buy button, or by another way to order
    is_plainly_gone: bool = False  # the page has a prominent "Sold out", and no way to order


def read_stock(view: VisiblePage) -> ShownStock:
    """An enabled buy button outweighs a stray "sold out", which may be for one size, or hidden."""
    buttons = [box for box in view.buy_buttons if _is_enabled(view, box)]
    notes = list(_stock_notes(view))
    for box, availability in notes:
        is_marked = any(words.STOCK_HINT.search(each.hints) for each in box.ancestry(3))
        if not buttons or (is_marked and box.start < buttons[-1].start):
            is_gone = all(said == Availability.OUT_OF_STOCK for _, said in notes)
            is_prominent = view.distance(box.start) < PROMINENT and not view.buy_buttons
            is_plain = is_gone and is_prominent and not _can_be_ordered(view)
            return ShownStock(stated=availability, is_plainly_gone=is_plain)
    if buttons or _can_be_ordered(view) or _is_standing_offer(view):
        return ShownStock(implied=Availability.IN_STOCK)
    return ShownStock()


def _stock_notes(view: VisiblePage) -> Iterator[tuple[Box, Availability]]:
    patterns = (words.OUT_OF_STOCK, words.IN_STOCK)
    matches = [match for each in patterns for match in view.nearest(each, STOCK_DISTANCE)]
    for match in sorted(matches, key=lambda match: view.distance(match.start())):
        line = view.layout.before(match.start()) + view.layout.after(match.start())
        box = view.layout.box_at(match.start())
        is_badge = BADGES.search(view.layout.text, max(match.start() - 8, 0), match.end())
        if len(line) > 80 or is_badge or CONDITIONAL.search(line) or box.is_in("option", "label"):
            continue
        gone = words.OUT_OF_STOCK.search(line.strip())
        yield box, Availability.OUT_OF_STOCK if gone else Availability.IN_STOCK


def _can_be_ordered(view: VisiblePage) -> bool:
    """Look for a delivery time, a way to reach the seller, or a choice of quantity or size."""
    if view.nearest(words.NOTIFY_ME, STOCK_DISTANCE):
        return False
    if view.nearest(words.WAY_TO_ORDER, 2 * STOCK_DISTANCE):
        return True
    if view.nearest(words.CHOOSE_OPTION, STOCK_DISTANCE):
        return True  # the buy button is often disabled until then
    fields = filter(view.is_shown, filter(is_quantity_field, view.layout.boxes))
    return not view.buy_buttons and not all(map(_is_disabled, fields))


def _is_standing_offer(view: VisiblePage) -> bool:
    """A site with no cart, such as one of classified ads, offers what it lists at a price.

    In a shop with a cart, a missing buy button more likely means that the product is gone.
    """
    links = [box for box in view.layout.boxes if box.tag == "a"]
    if len(links) < MIN_SITE_LINKS or view.buy_buttons or not view.amounts:
        return False
    if any(words.CART.search(f"{box.hints} {box.element.get('href', '')[:300]}") for box in links):
        return False
    return not (view.nearest(words.OUT_OF_STOCK) or view.nearest(words.NOTIFY_ME))


def _is_enabled(view: VisiblePage, button: Box) -> bool:
    """Some buttons are disabled only until their script has loaded."""
    text = view.layout.text_of(button)
    if any(map(_is_disabled, button.ancestry(2))) and "loading" not in text.lower():
        return False
    return not (words.OUT_OF_STOCK.search(text) or words.NOTIFY_ME.search(text))


def _is_disabled(box: Box) -> bool:
    """Tailwind's classes, such as disabled:opacity-50, are on enabled buttons too."""
    classes = box.element.get("class", "")[:1000].lower().split()
    has_class = any("disabled" in name and ":" not in name for name in classes)
    return has_class or box.element.get("disabled") is not None
