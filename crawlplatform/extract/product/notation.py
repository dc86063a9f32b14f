"""Decides whether the mark in an amount such as 1.245 separates its decimals or its thousands."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import Self

from crawlplatform.extract.product.currencies import THREE_DECIMALS

MAX_EXAMPLES = 200
# The usual decimal mark of the currencies in which fuel, power and parts have a third decimal.
USUAL_MARKS: dict[str | None, str | None] = {
    **dict.fromkeys(("GBP", "USD", "CAD", "AUD", "NZD", "SGD", "CHF"), "."),
    "BRL": ",",
    "EUR": None,
    "$": None,
}
COMMA_DINARS = {"TND", "LYD"}  # the other dinars have a comma between their thousands
COMMA_LANGUAGES = """
    bg ca cs da de el es et fi fr hr hu id it lt lv nb nl no pl pt ro ru sk sl sr sv tr uk vi
"""
POINT_LOCALES = {"de-ch", "fr-ch", "it-ch", "es-mx", "es-us", "en-ie", "en-mt", "en-us", "en-gb"}
COMMA_DOLLAR_HOST = re.compile(r"\w+://[^/]+\.(ar|br|cl|com\.co|uy)(?![\w.-])")
CENTS = re.compile(r"[$£€] ?\d[\d.,]{0,12}([.,])\d\d(?![\d.,]\d?\d|\d)|([.,])\d\d ?[$£€]")
BOTH_MARKS = re.compile(r".*(?:\..*(,)|,.*(\.))\d+")
THREE_DIGITS = re.compile(r"(?P<whole>\d[\d ]*)(?P<mark>[.,])(?P<fraction>\d{3})")


@dataclass(frozen=True)
class Notation:
    """What is known of the decimal mark around an amount."""

    page_mark: str | None = None  # in the page's other prices
    locale_mark: str | None = None  # in the page's language or country
    is_rate: bool = False  # the amount is per litre, per kWh or the like
    sign_follows: bool = False

    @classmethod
    def of_page(cls, url: str, language: str, text: str) -> Self:
        marks = Counter(each[1] or each[2] for each in islice(CENTS.finditer(text), MAX_EXAMPLES))
        page_mark = max(marks, key=marks.__getitem__, default=None)
        return cls(page_mark, _locale_mark(url, language.lower().replace("_", "-")))

    def decimal_mark(self, number: str, currency: str | None) -> str | None:
        """Return the number's decimal mark, or None if a mark before three digits is not one."""
        if both := BOTH_MARKS.fullmatch(number):
            return both[1] or both[2]
        if not (parts := THREE_DIGITS.fullmatch(number)):
            return None
        whole, mark, fraction = parts.groups()
        if whole == "0" or len(whole) > 3:
            return mark
        if currency in THREE_DECIMALS:
            has_comma = currency in COMMA_DINARS or "," in (self.page_mark, self.locale_mark)
            return mark if mark == "." or has_comma else None
        if currency not in USUAL_MARKS or self.page_mark not in (None, mark):
            return None
        return mark if self._has_third_decimal(whole, mark, fraction, currency) else None

    def _has_third_decimal(
        self, whole: str, mark: str, fraction: str, currency: str | None
    ) -> bool:
        """Prices in the thousands are far more common, so a third decimal needs evidence."""
        is_foreign = mark == "." and self.locale_mark == "," and not self.page_mark
        if usual := USUAL_MARKS[currency]:
            is_round = fraction.endswith("00") and not self.is_rate
            return mark == usual and not (is_foreign or is_round)
        if is_foreign or (currency == "$" and mark == ","):
            return False
        if self.is_rate and len(whole) == 1:
            return True
        if fraction.endswith("0"):
            return False
        if currency == "$":
            return len(whole) == 1 or mark in (self.page_mark, self.locale_mark)
        # Euro shops often keep their template's language, and its English way of writing a price.
        is_local = self.sign_follows if mark == "," else self.locale_mark != ","
        marks = (self.page_mark, self.locale_mark) if mark == "," else (self.page_mark,)
        return len(whole) == 1 and is_local and mark in marks


def _locale_mark(url: str, language: str) -> str | None:
    if COMMA_DOLLAR_HOST.match(url):
        return ","
    if language in POINT_LOCALES:
        return "."
    return "," if language.partition("-")[0] in COMMA_LANGUAGES.split() else None
