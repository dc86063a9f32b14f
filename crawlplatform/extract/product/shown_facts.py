"""Reads a product's codes, brand and stock from the text around its heading."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.model import Availability
from crawlplatform.extract.product.values import clean_brand, clean_gtin, clean_sku, first
from crawlplatform.extract.product.view import View

MOST_MATCHES = 200
STOCK_REACH = 1500  # characters from the heading
TEXT_REACH = 20_000
CODE = r"(?=[\w./-]{0,30}\d)[A-Z0-9][\w./-]{1,38}[A-Z0-9](?![\w@])"
SKU = re.compile(rf"{words.SKU_LABEL}[\s.:\uff1a#№]{{1,6}}(?P<value>{CODE})", re.I)
SKU_WITHOUT_GAP = re.compile(rf"\b(?:item|product|style) ?#(?P<value>{CODE})", re.I)
ANY_CODE = re.compile(r"[:\uff1a#]\s{0,3}(?P<value>[A-Z]{0,4}\d{5,20})\b")
GTIN = re.compile(rf"{words.GTIN_LABEL}[\s.:\uff1a#]{{0,6}}(?P<value>\d[\d-]{{7,17}})", re.I)
BRAND = re.compile(rf"^{words.BRAND_LABEL} ?(?P<mark>[:\uff1a\n])\s*(?P<value>.+)", re.I | re.M)
# Before a label, these make it the label of something else.
OTHER_CODE = re.compile(
    r"(promo|coupon|postal|manufacturer|mfr|supplier|hersteller)\S{0,3} ?$", re.I
)
CONDITIONAL = re.compile(r"\b(if|when|once|back|notify|wenn|si)\b|\?", re.I)


def shown_sku(view: View) -> str | None:
    labelled = (
        match["value"]
        for pattern in (SKU, SKU_WITHOUT_GAP)
        for match in _nearest(view, pattern)
        if not OTHER_CODE.search(view.layout.before(match.start())[-20:])
    )
    marked = (text for text in _marked(view, words.SKU_HINT) if re.fullmatch(CODE, text, re.I))
    return first(map(clean_sku, chain(labelled, marked, _in_address(view))))


def _in_address(view: View) -> Iterator[str]:
    """A code under a label of any wording, if the page's address has it too."""
    parts = set(re.split(r"[\W_]+", view.url))
    return (match["value"] for match in _nearest(view, ANY_CODE) if match["value"] in parts)


def shown_gtin(view: View) -> str | None:
    return first(clean_gtin(match["value"]) for match in _nearest(view, GTIN))


def shown_brand(view: View) -> str | None:
    labelled = (
        match["value"]
        for match in _nearest(view, BRAND)
        if match["mark"] != "\n" or _is_in(view.layout.box_at(match.start()), "td", "th", "dt")
    )
    names = chain(labelled, _marked(view, words.BRAND_HINT))
    return first(clean_brand(name) for name in names if ":" not in name and len(name.split()) <= 5)


def shown_availability(view: View) -> Availability | None:
    """A button that works outweighs a loose "sold out", which may be of one size, or hidden."""
    buttons = [box for box in view.buy_buttons if _works(view, box)]
    for box, availability in _stock_notes(view):
        is_marked = any(words.STOCK_HINT.search(each.hints) for each in box.lineage(3))
        if not buttons or (is_marked and box.start < buttons[-1].start):
            return availability
    return Availability.IN_STOCK if buttons else None


def _stock_notes(view: View) -> Iterator[tuple[Box, Availability]]:
    matches = chain(
        *(_nearest(view, each, STOCK_REACH) for each in (words.OUT_OF_STOCK, words.IN_STOCK))
    )
    for match in sorted(matches, key=lambda match: view.distance(match.start())):
        line = view.layout.before(match.start()) + view.layout.after(match.start())
        box = view.layout.box_at(match.start())
        if len(line) <= 80 and not CONDITIONAL.search(line) and not _is_in(box, "option", "label"):
            gone = words.OUT_OF_STOCK.search(line.strip())
            yield box, Availability.OUT_OF_STOCK if gone else Availability.IN_STOCK


def _works(view: View, button: Box) -> bool:
    if any(_is_disabled(box) for box in button.lineage(2)):
        return False
    return not words.OUT_OF_STOCK.search(view.layout.text_of(button))


def _is_disabled(box: Box) -> bool:
    return box.element.get("disabled") is not None or "disabled" in box.hints


def _is_in(box: Box, *tags: str) -> bool:
    return any(each.tag in tags for each in box.lineage(3))


def _nearest(view: View, pattern: re.Pattern[str], reach: int = TEXT_REACH) -> list[re.Match[str]]:
    middle = view.heading.end if view.heading else 0
    matches = pattern.finditer(view.layout.text, max(middle - reach // 3, 0), middle + reach)
    shown = (match for match in matches if view.shows(view.layout.box_at(match.start())))
    return sorted(islice(shown, MOST_MATCHES), key=lambda match: view.distance(match.start()))


def _marked(view: View, hint: re.Pattern[str]) -> list[str]:
    """The texts of the boxes with such a class, nearest first."""
    boxes = (box for box in view.layout.boxes if 0 < box.size < 60 and hint.search(box.hints))
    near = (box for box in boxes if view.shows(box) and view.distance(box.start) < STOCK_REACH * 2)
    return [view.layout.text_of(box) for box in sorted(near, key=lambda b: view.distance(b.start))]
