"""Reads a product's codes, brand and stock from the text around its heading."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.model import Availability
from crawlplatform.extract.product.values import clean_brand, clean_gtin, clean_sku, first
from crawlplatform.extract.product.view import VisiblePage

MAX_MATCHES = 200
STOCK_DISTANCE = 1500  # characters from the heading
TEXT_DISTANCE = 20_000
CODE = r"(?=[\w./-]{0,30}\d)[A-Z0-9][\w./-]{1,38}[A-Z0-9](?![\w@])"
SKU = re.compile(rf"{words.SKU_LABEL}[\s.:\uff1a#№]{{1,6}}(?P<value>{CODE})", re.I)
SKU_WITHOUT_GAP = re.compile(rf"\b(?:item|product|style) ?#(?P<value>{CODE})", re.I)
ANY_CODE = re.compile(r"[:\uff1a#]\s{0,3}(?P<value>[A-Z]{0,4}\d{5,20})\b")
GTIN = re.compile(rf"{words.GTIN_LABEL}[\s.:\uff1a#]{{0,6}}(?P<value>\d[\d-]{{7,17}})", re.I)
BRAND = re.compile(rf"^{words.BRAND_LABEL} ?(?P<mark>[:\uff1a\n])\s*(?P<value>.+)", re.I | re.M)
# After one of these words, a label is for some other code than the SKU.
OTHER_CODE = re.compile(
    r"(promo|coupon|postal|manufacturer|mfr|supplier|hersteller)\S{0,3} ?$", re.I
)
CONDITIONAL = re.compile(r"\b(if|when|once|back|notify|wenn|si)\b|\?", re.I)


def shown_sku(view: VisiblePage) -> str | None:
    labelled = (
        match["value"]
        for pattern in (SKU, SKU_WITHOUT_GAP)
        for match in _nearest(view, pattern)
        if not OTHER_CODE.search(view.layout.before(match.start())[-20:])
    )
    hinted = _texts_with_hint(view, words.SKU_HINT)
    marked = (text for text in hinted if re.fullmatch(CODE, text, re.I))
    return first(map(clean_sku, chain(labelled, marked, _codes_in_url(view))))


def _codes_in_url(view: VisiblePage) -> Iterator[str]:
    """Yield the codes that follow any label and are also in the page's URL."""
    parts = set(re.split(r"[\W_]+", view.url))
    return (match["value"] for match in _nearest(view, ANY_CODE) if match["value"] in parts)


def shown_gtin(view: VisiblePage) -> str | None:
    return first(clean_gtin(match["value"]) for match in _nearest(view, GTIN))


def shown_brand(view: VisiblePage) -> str | None:
    labelled = (
        match["value"]
        for match in _nearest(view, BRAND)
        if match["mark"] != "\n" or _is_in(view.layout.box_at(match.start()), "td", "th", "dt")
    )
    names = chain(labelled, _texts_with_hint(view, words.BRAND_HINT))
    return first(clean_brand(name) for name in names if ":" not in name and len(name.split()) <= 5)


def shown_availability(view: VisiblePage) -> Availability | None:
    """An enabled buy button outweighs a stray "sold out", which may be for one size, or hidden."""
    buttons = [box for box in view.buy_buttons if _is_enabled(view, box)]
    for box, availability in _stock_notes(view):
        is_marked = any(words.STOCK_HINT.search(each.hints) for each in box.ancestry(3))
        if not buttons or (is_marked and box.start < buttons[-1].start):
            return availability
    return Availability.IN_STOCK if buttons else None


def _stock_notes(view: VisiblePage) -> Iterator[tuple[Box, Availability]]:
    patterns = (words.OUT_OF_STOCK, words.IN_STOCK)
    matches = [match for each in patterns for match in _nearest(view, each, STOCK_DISTANCE)]
    for match in sorted(matches, key=lambda match: view.distance(match.start())):
        line = view.layout.before(match.start()) + view.layout.after(match.start())
        box = view.layout.box_at(match.start())
        if len(line) <= 80 and not CONDITIONAL.search(line) and not _is_in(box, "option", "label"):
            gone = words.OUT_OF_STOCK.search(line.strip())
            yield box, Availability.OUT_OF_STOCK if gone else Availability.IN_STOCK


def _is_enabled(view: VisiblePage, button: Box) -> bool:
    if any(_is_disabled(box) for box in button.ancestry(2)):
        return False
    return not words.OUT_OF_STOCK.search(view.layout.text_of(button))


def _is_disabled(box: Box) -> bool:
    return box.element.get("disabled") is not None or "disabled" in box.hints


def _is_in(box: Box, *tags: str) -> bool:
    return any(each.tag in tags for each in box.ancestry(3))


def _nearest(
    view: VisiblePage, pattern: re.Pattern[str], within: int = TEXT_DISTANCE
) -> list[re.Match[str]]:
    middle = view.heading.end if view.heading else 0
    matches = pattern.finditer(view.layout.text, max(middle - within // 3, 0), middle + within)
    shown = (match for match in matches if view.is_shown(view.layout.box_at(match.start())))
    return sorted(islice(shown, MAX_MATCHES), key=lambda match: view.distance(match.start()))


def _texts_with_hint(view: VisiblePage, hint: re.Pattern[str]) -> list[str]:
    """Return the texts of the boxes whose hints match, nearest to the heading first."""
    boxes = (box for box in view.layout.boxes if 0 < box.size < 60 and hint.search(box.hints))
    shown = filter(view.is_shown, boxes)
    near = (box for box in shown if view.distance(box.start) < STOCK_DISTANCE * 2)
    return [view.layout.text_of(box) for box in sorted(near, key=lambda b: view.distance(b.start))]
