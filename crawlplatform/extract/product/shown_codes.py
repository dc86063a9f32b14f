"""Reads the product codes that a page shows beside a label or marks with a class."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.values import clean_gtin, clean_sku, first
from crawlplatform.extract.product.view import TEXT_DISTANCE, VisiblePage

NEAR = 1000  # characters from the heading
MAX_SPACED_LENGTH = 30
MIN_URL_CODE_LENGTH = 5
CHARACTER = rf"[^\W_{words.UNSPACED}]"
TOKEN = re.compile(rf"{CHARACTER}(?:(?:{CHARACTER}|[_./-]){{0,38}}{CHARACTER})?")
GAP = r"(?P<gap>[\s.:\uff1a#№°]{0,6})(?=\w)"
SKU = re.compile(words.SKU_LABEL + GAP, re.IGNORECASE)
OTHER_CODE = re.compile(words.OTHER_CODE_LABEL + GAP, re.IGNORECASE)
ANY_CODE = re.compile(r"(?:^|[:\uff1a#]\s{0,3})(?=[A-Z]{0,4}\d)", re.MULTILINE)
GTIN = re.compile(rf"{words.GTIN_LABEL}[\s.:\uff1a#]{{0,6}}(?P<value>\d[\d-]{{7,17}})", re.I)
GTIN_LABEL = re.compile(words.GTIN_LABEL, re.IGNORECASE)
# A word that follows a code without a space, as in "K-17.Free delivery" or "K-17Category: Pans".
NEXT_WORD = re.compile(r"(?<=\d)[./]?[A-Z][a-z]{3,}\Z|(?<=[A-Z\d])\.[A-Z][a-z]+\Z")
SPACED_CODE = re.compile(r"[A-Z\d][A-Z\d./-]*( [A-Z\d][A-Z\d./-]*){1,3}")
LETTER_CODE = re.compile(r"[A-Z]{3,}|[A-Za-z]+([_-][A-Za-z]+)+")
URL_PREFIX = re.compile(r"([a-z]{1,2}\d?)?0*")  # as in /kettle-p048213
NEW_WORD = re.compile(r"(?<=[^\W_])(?:[^\W_]|\.\d\d\Z)")
MEASURE = re.compile(r"\d+([.,]\d+)?(x\d+)*(mm|cm|m|kg|g|ml|l|oz|lbs?|in|st|nd|rd|th)")


@dataclass(frozen=True)
class ShownCodes:
    """Each list has the code nearest to the heading first."""

    certain: list[str] = field(default_factory=list)  # surely the main product's own code
    labelled: list[str] = field(default_factory=list)  # as the shop's code for some product
    marked: list[str] = field(default_factory=list)  # in an element whose class says so
    in_url: list[str] = field(default_factory=list)  # under any label or none, and in the URL too
    others: list[str] = field(default_factory=list)  # labelled as a part or style number

    def includes(self, sku: str) -> bool:
        """Only the first word of a code with spaces may have been read from the page."""
        shown = {code.lower() for code in (*self.labelled, *self.marked, *self.in_url)}
        return sku.lower() in shown or sku.lower().partition(" ")[0] in shown


def read_codes(view: VisiblePage) -> ShownCodes:
    in_boxes = (code_in(view.layout, box) for box in view.boxes_with_hint(words.SKU_HINT))
    marked = [code for code in in_boxes if any(map(str.isdigit, code)) and clean_sku(code)]
    unlabelled = (_token_at(view.layout, match.end()) for match in view.nearest(ANY_CODE))
    in_url = [code for code in chain(marked, unlabelled) if _is_in_url(code, view)]
    labelled = list(_labelled(view, SKU))
    # Several codes far from the heading are those of accessories or spare parts.
    certain = labelled if len(set(labelled)) == 1 else list(_labelled(view, SKU, NEAR))
    certain = [*certain, *(code for code in marked if code in in_url)]
    return ShownCodes(certain, labelled, marked, in_url, list(_labelled(view, OTHER_CODE)))


def code_in(layout: Layout, box: Box) -> str:
    """Return the code in an element that may also hold its label, a button or a stock note."""
    start = box.end - len(layout.text[box.start : box.end].lstrip())
    label = SKU.match(layout.text, start, box.end)
    if label and label["gap"]:
        return _code_at(layout, label.end())
    code = _code_at(layout, start) if start < box.end else ""
    ends_at_edge = start + len(code) in (*layout.edges(start, box.end), box.end)
    return code if ends_at_edge else ""


def shown_gtin(view: VisiblePage) -> str | None:
    return first(clean_gtin(match["value"]) for match in view.nearest(GTIN))


def _is_in_url(code: str, view: VisiblePage) -> bool:
    """URLs drop a code's punctuation. A model's name is in the URL too, as part of the heading."""
    plain = re.sub(r"[\W_]", "", code).lower()
    if sum(map(str.isdigit, plain)) < MIN_URL_CODE_LENGTH or code in (view.name or ""):
        return False
    parts = (part for url in view.urls for part in re.split(r"[\W_]+", url.lower()))
    prefixes = (part.removesuffix(plain) for part in parts if part.endswith(plain))
    return any(map(URL_PREFIX.fullmatch, prefixes))


def _labelled(
    view: VisiblePage, label: re.Pattern[str], within: int = TEXT_DISTANCE
) -> Iterator[str]:
    for match in view.nearest(label, within):
        before = view.layout.before(match.start())[-20:]
        if words.NOT_OWN_CODE.search(before) or not match["gap"]:
            continue
        # Without a colon, a label in the middle of a sentence is just a word.
        is_field = len(before.split()) <= 2 or re.search("[:\uff1a#№]", match[0])
        if is_field and (code := clean_sku(_code_at(view.layout, match.end()))):
            yield code


def _code_at(layout: Layout, start: int) -> str:
    """A code with spaces, or without digits, must fill its own element or the rest of its line."""
    token = _token_at(layout, start)
    box = layout.box_at(start)
    whole = layout.text_of(box, 2 * MAX_SPACED_LENGTH)
    has_own_box = not box.children and whole.startswith(token)
    has_digit = any(map(str.isdigit, token))
    if has_own_box and SPACED_CODE.fullmatch(whole) and _is_one_code(whole):
        return whole
    if has_digit:
        return token if len(token) > 2 and not MEASURE.fullmatch(token) else ""
    is_whole = whole == token or layout.after(start).strip() == token
    is_note = words.IN_STOCK.search(token.replace("-", " ")) or GTIN_LABEL.fullmatch(token)
    return token if is_whole and LETTER_CODE.fullmatch(token) and not is_note else ""


def _is_one_code(text: str) -> bool:
    """False for "K-17 IN STOCK" and "K-17 NEW", in which the code is complete before the words."""
    head, *rest = text.split()
    has_words = any(map(str.isdigit, head)) and any(map(str.isalpha, rest))
    return len(text) <= MAX_SPACED_LENGTH and any(map(str.isdigit, text)) and not has_words


def _token_at(layout: Layout, start: int) -> str:
    """The token ends where its element does, unless it goes on with a hyphen or the like."""
    if not (token := TOKEN.match(layout.text, start)):
        return ""
    text = layout.text
    # The layout puts a point before two digits in the next element, in case they are cents.
    edges = (edge for edge in layout.edges(*token.span()) if edge - start > 2)
    end = first(edge for edge in edges if NEW_WORD.match(text, edge, token.end())) or token.end()
    return "" if text.startswith("@", end) else NEXT_WORD.sub("", text[start:end])
