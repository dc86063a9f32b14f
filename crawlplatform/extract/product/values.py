"""Cleans each field's text, and rejects text that cannot be a value of that field."""

import html
import re
from collections.abc import Iterable
from typing import TypeVar

from crawlplatform.extract.product.model import Availability

T = TypeVar("T")

MAX_NAME_LENGTH = 500
MAX_CODE_LENGTH = 64
MAX_BRAND_LENGTH = 80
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


def only_value(values: Iterable[T | None]) -> T | None:
    """Return the one distinct value, or None if there are several or none."""
    distinct = set(filter(None, values))
    return distinct.pop() if len(distinct) == 1 else None


def words_of(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text[:MAX_NAME_LENGTH].casefold()))


def overlap(text: str, other: str) -> float:
    """Return the share of the words of ``text`` that are also in ``other``, from 0 to 1."""
    words = words_of(text)
    return len(words & words_of(other)) / len(words) if words else 0.0


def similarity(one: str, other: str) -> float:
    return (overlap(one, other) + overlap(other, one)) / 2


def clean_text(text: str, max_length: int = MAX_NAME_LENGTH) -> str | None:
    # Templates escape what they put in JSON as HTML, and some do it twice.
    text = html.unescape(html.unescape(text[: 4 * MAX_NAME_LENGTH]))
    text = " ".join(CONTROL.sub(" ", text).split())
    return text if 0 < len(text) <= max_length and not PLACEHOLDER.fullmatch(text) else None


def clean_brand(text: str) -> str | None:
    return None if text.startswith(("http:", "https:", "/")) else clean_text(text, MAX_BRAND_LENGTH)


def clean_sku(text: str) -> str | None:
    unlabelled = re.sub(r"^\s*(sku\s*[:#]|sku\s|#)", "", text[:MAX_NAME_LENGTH], flags=re.I)
    return None if "://" in text else clean_text(unlabelled, MAX_CODE_LENGTH)


def clean_gtin(text: str) -> str | None:
    """Return the digits of an EAN, UPC or ISBN-13, if its check digit is right."""
    digits = re.sub(r"[\s-]", "", text[:MAX_CODE_LENGTH])
    if not re.fullmatch(r"[0-9]{8}|[0-9]{12,14}", digits) or not int(digits):
        return None
    total = sum(int(digit) * (3 if place % 2 else 1) for place, digit in enumerate(digits[::-1]))
    return digits if total % 10 == 0 else None


def clean_availability(text: str) -> Availability | None:
    """Whatever can be ordered now counts as in stock."""
    word = re.sub(r"[^a-z]", "", text[:MAX_NAME_LENGTH].rstrip("/").rpartition("/")[2].lower())
    word = word.removeprefix("schema")
    if word in ORDERABLE:
        return Availability.IN_STOCK
    return Availability.OUT_OF_STOCK if word in GONE else None
