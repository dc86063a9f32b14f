"""Cleans a field's text, and refuses what cannot be a value of that field."""

import html
import re
from collections.abc import Iterable
from typing import TypeVar

from crawlplatform.extract.product.model import Availability

T = TypeVar("T")

LONGEST_NAME = 500
LONGEST_CODE = 64
LONGEST_BRAND = 80
PLACEHOLDER = re.compile(r"(n/?a|none|null|nil|undefined|false|0|\W+|\$[a-z{].*|\{\{.*)", re.I)
CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff]|</?[a-z][^<>]{0,80}>")
# Scripts that put no spaces between words are compared by the character.
WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
ORDERABLE = {
    *("instock", "instoreonly", "onlineonly", "limitedavailability", "available"),
    *("preorder", "presale", "backorder", "madetoorder", "availablefororder"),
}
GONE = {"outofstock", "oos", "soldout", "discontinued", "reserved", "unavailable", "notavailable"}


def first(values: Iterable[T | None]) -> T | None:
    return next(filter(None, values), None)


def agreed(values: Iterable[T | None]) -> T | None:
    """The one value among them, if there is only one."""
    distinct = set(filter(None, values))
    return distinct.pop() if len(distinct) == 1 else None


def words_of(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text[:LONGEST_NAME].casefold()))


def share_in(text: str, other: str) -> float:
    """How much of ``text`` is in ``other`` too, from 0 to 1."""
    words = words_of(text)
    return len(words & words_of(other)) / len(words) if words else 0.0


def likeness(one: str, other: str) -> float:
    return (share_in(one, other) + share_in(other, one)) / 2


def clean_text(text: str, longest: int = LONGEST_NAME) -> str | None:
    # Templates escape what they put in JSON as HTML, and some do it twice.
    text = html.unescape(html.unescape(text[: 4 * LONGEST_NAME]))
    text = " ".join(CONTROL.sub(" ", text).split())
    return text if 0 < len(text) <= longest and not PLACEHOLDER.fullmatch(text) else None


def clean_brand(text: str) -> str | None:
    return None if text.startswith(("http:", "https:", "/")) else clean_text(text, LONGEST_BRAND)


def clean_sku(text: str) -> str | None:
    unlabelled = re.sub(r"^\s*(sku\s*[:#]|sku\s|#)", "", text[:LONGEST_NAME], flags=re.I)
    return None if "://" in text else clean_text(unlabelled, LONGEST_CODE)


def clean_gtin(text: str) -> str | None:
    """An EAN, UPC or ISBN-13, if its check digit is right."""
    digits = re.sub(r"[\s-]", "", text[:LONGEST_CODE])
    if not re.fullmatch(r"[0-9]{8}|[0-9]{12,14}", digits) or not int(digits):
        return None
    total = sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits[::-1]))
    return digits if total % 10 == 0 else None


def clean_availability(text: str) -> Availability | None:
    """Whatever can be ordered now counts as in stock."""
    word = re.sub(r"[^a-z]", "", text[:LONGEST_NAME].rstrip("/").rpartition("/")[2].lower())
    word = word.removeprefix("schema")
    if word in ORDERABLE:
        return Availability.IN_STOCK
    return Availability.OUT_OF_STOCK if word in GONE else None
