"""Reads the number in a field's value, which spiders often store as text such as "$1,299.00"."""

import math
import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from price_parser import Price

MAX_LENGTH = 40
PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
# One number with a currency or a unit beside it. "P0003" and "2027-01-31" are not amounts.
AMOUNT = re.compile(
    r"(?P<before>(?:[^\d]*[^\w.,]|[A-Z]{3}|(?:R[sp]|kr)\.?|RM?|zł|Kč)?)"
    r"(?P<digits>[.,]?[0-9]+(?:[.,'\u2019\s][0-9]+)*)[^\d]*"
)
DECIMAL = re.compile(r"[0-9]+[.,][0-9]{2}|0[.,][0-9]+")
MINUS = re.compile(r"(?:^|\s)[-\u2212]\S*\Z")


def as_number(value: Any) -> Decimal | None:
    """Return the value's number, or None if it has none or several.

    Text that Python would read as a number is read that way, so "1.299" is a little over 1. In
    other text, a mark before exactly three digits separates thousands, as in "1.299 €", unless
    it follows a lone 0.
    """
    if isinstance(value, str):
        return _from_text(value.strip()) if len(value) <= MAX_LENGTH else None
    if type(value) is int:
        return Decimal(value)
    return Decimal(repr(value)) if type(value) is float and math.isfinite(value) else None


@lru_cache(maxsize=4096)
def _from_text(text: str) -> Decimal | None:
    if PLAIN.fullmatch(text):
        return Decimal(text)
    if not (match := AMOUNT.fullmatch(text)):
        return None
    if DECIMAL.fullmatch(digits := match["digits"]):
        amount: Decimal | None = Decimal(digits.replace(",", "."))
    else:
        amount = Price.fromstring(re.sub(r"['\u2019]", "", digits)).amount
    return -amount if amount and MINUS.search(match["before"]) else amount
