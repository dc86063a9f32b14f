"""Recognises an element that has the right value for the wrong reason, as a former price does."""

import re
from collections.abc import Callable
from decimal import Decimal
from itertools import islice

from price_parser import Price

from crawlplatform.repair.names import words_of
from crawlplatform.repair.similarity import MIN_PROSE_LENGTH, Value, is_number, shape

STRUCK_TAGS = {"del", "s", "strike"}
FORMER_WORDS = {
    *("was", "wa", "old", "former", "previou", "before", "compare", "original", "strike"),
    *("strikethrough", "struck", "crossed", "through", "rrp", "msrp", "uvp"),
}
FORMER_LABEL = re.compile(r"\b(was|rrp|msrp|uvp|statt|list price|before|antes|avant)\W*$", re.I)
UNIT_WORDS = {"unit", "per", "ppu", "grundprei"}
UNIT_LABEL = re.compile(r"^\W{0,2}(/|per\b|pro\b|je\b|par\b|por\b)\s*\w", re.IGNORECASE)
OTHER_ITEM_WORDS = {
    *("related", "recommended", "recommendation", "similar", "upsell", "crosssell", "suggested"),
    *("suggestion", "recently", "also", "comment"),
}
MENU_WORDS = {"menu", "submenu", "popular", "trending", "filter"}
NOT_MENU_WORDS = {"breadcrumb", "crumb", "pagination", "pager", "paging", "next"}
MIN_SENTENCE_WORDS = 8


def explain(old: Value, new: Value) -> str:
    """Say why the new element cannot take the old one's place, or return "" if it can."""
    traits = NUMBER_TRAITS | TRAITS if old.is_number else TRAITS
    if old.is_number and _is_former_price(old) and not _is_former_price(new):
        return "a current price, where it was a former one"
    return next((name for name, has in traits.items() if has(new) and not has(old)), "")


def is_moved_to_menu(old: Value, new: Value) -> bool:
    """A site's menu names every category, and its sidebar other authors, on every page."""
    is_label = not old.output.attribute and len(old.text) < MIN_PROSE_LENGTH
    return is_label and _is_in_menu(new) and not _is_in_menu(old)


def _is_in_menu(value: Value) -> bool:
    words = words_of(value.element, levels=5)
    is_aside = any(each.tag in ("nav", "aside") for each in value.element.iterancestors())
    return (is_aside or bool(words & MENU_WORDS)) and not words & NOT_MENU_WORDS


def _is_in_template(value: Value) -> bool:
    return (
        next(value.element.iterancestors("template"), None) is not None
        or value.element.tag == "template"
    )


def _is_former_price(value: Value) -> bool:
    elements = [value.element, *islice(value.element.iterancestors(), 2)]
    inside = (each for each in value.element if value.page.text(value.element) == each.text)
    return (
        any(each.tag in STRUCK_TAGS for each in (*elements, *inside))
        or any("line-through" in each.get("style", "") for each in elements)
        or bool(words_of(value.element, levels=2) & FORMER_WORDS)
        or any(map(FORMER_LABEL.search, value.page.texts_before(value.element)[:1]))
    )


def _is_unit_price(value: Value) -> bool:
    labels = value.page.texts_after(value.element)[:1]
    return bool(words_of(value.element) & UNIT_WORDS) or any(map(UNIT_LABEL.match, labels))


def _is_beside_lower_price(value: Value) -> bool:
    """A former price may be struck out by a style sheet alone, which the archive does not have."""
    before, after = value.page.texts_before(value.element), value.page.texts_after(value.element)
    is_per_unit = any(map(UNIT_LABEL.match, after[1:2]))
    nearby = [*before[:1], *([] if is_per_unit else after[:1])]
    # A price is often split among several elements.
    siblings = (value.element.getprevious(), None if is_per_unit else value.element.getnext())
    nearby += [value.page.shown_text(each) for each in siblings if each is not None]
    alike = (each for each in nearby if is_number(each) and shape(each) == shape(value.text))
    return any(_amount(each) < _amount(value.text) for each in alike)


def _is_of_other_item(value: Value) -> bool:
    # Themes describe the whole page in the classes of these elements.
    around = (each for each in value.element.iterancestors() if each.tag not in ("html", "body"))
    return any(words_of(each) & OTHER_ITEM_WORDS for each in (value.element, *around))


def _is_in_sentence(value: Value) -> bool:
    element = value.element
    previous, parent = element.getprevious(), element.getparent()
    before = previous.tail if previous is not None else None if parent is None else parent.text
    around = f"{before or ''} {element.tail or ''}"
    return not value.output.attribute and len(around.split()) >= MIN_SENTENCE_WORDS


def _amount(text: str) -> Decimal:
    return Price.fromstring(text).amount or Decimal()


TRAITS: dict[str, Callable[[Value], bool]] = {
    "part of a related item or a comment": _is_of_other_item,
    "a template for a script": _is_in_template,
    "part of a sentence": _is_in_sentence,
}
NUMBER_TRAITS: dict[str, Callable[[Value], bool]] = {
    "a former price": _is_former_price,
    "a price per unit": _is_unit_price,
    "the higher of two prices": _is_beside_lower_price,
}
