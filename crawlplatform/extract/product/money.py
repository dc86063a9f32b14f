"""Parses amounts, from metadata and from visible text."""

import re
from decimal import Decimal

from price_parser import Price

from crawlplatform.extract.product.currencies import CURRENCIES, POINT_FOR_THOUSANDS
from crawlplatform.extract.product.model import Money
from crawlplatform.extract.product.multipliers import Multiplier, minor_unit_at, multiplier_at
from crawlplatform.extract.product.notation import Notation

MAX_PRICE_LENGTH = 80
CENT = Decimal("0.01")
MACHINE_NUMBER = re.compile(r"(?=\.?[0-9])[0-9]{0,12}(\.[0-9]+)?([eE]\+?[0-9])?")
WRITTEN_NUMBER = re.compile(r"(?:(?<![^\W\d])\.)?\d(?:[\d.,'\u2019 ]*\d)?")


def parse_metadata_price(text: str, currency: str | None) -> Money | None:
    """Metadata should use a decimal point, but often has a price in any format."""
    text = " ".join(text[:MAX_PRICE_LENGTH].split())
    has_thousands = currency in POINT_FOR_THOUSANDS and re.fullmatch(r"\d{1,3}\.\d{3}", text)
    if MACHINE_NUMBER.fullmatch(text) and not has_thousands:
        return _money(Decimal(text), currency)
    if text.startswith("-") or not (number := WRITTEN_NUMBER.search(text)):
        return None
    # The p of £1.50p adds nothing, and a Russian shop may write it for roubles.
    may_be_minor = number.start() == 0 and currency != "RUB"
    unit = minor_unit_at(text, number.end()) if may_be_minor else None
    if not unit:
        currency = currency or CURRENCIES.get(Price.fromstring(text).currency or "")
    multiplier = unit or multiplier_at(text, number.end())
    written = text if "€" in text and not multiplier and number[0].isdigit() else number[0]  # 19€99
    return parse_price(written, currency, Notation(), multiplier)


def parse_price(
    number: str, currency: str | None, notation: Notation, multiplier: Multiplier | None
) -> Money | None:
    number = re.sub(r"^\.", "0.", number.replace("\u2019", "'"))
    mark = notation.decimal_mark(number, currency)
    has_comma = "," in (notation.page_mark, notation.locale_mark)
    if multiplier and number.count(".") == 1 and not has_comma:
        mark = mark or "."  # $1.250 million
    amount = Price.fromstring(number, decimal_separator=mark).amount
    if not (multiplier and amount):
        return _money(amount, currency)
    scaled = multiplier.apply(amount, currency)
    return scaled and _money(scaled.amount, scaled.currency)


def decimal_string(amount: Decimal) -> str:
    """Give decimals two places, unless more are needed: 19.9 and 19.900000 are both 19.90."""
    if int(amount.as_tuple().exponent) >= 0:
        return f"{amount:f}"
    return f"{amount:.2f}" if amount == amount.quantize(CENT) else f"{amount.normalize():f}"


def _money(amount: Decimal | None, currency: str | None) -> Money | None:
    """Zero counts as no price, because templates write it when they have none."""
    if amount is None or amount >= 10**12:
        return None
    if amount != round(amount, 4):  # a float's noise, or tax that was never rounded
        amount = amount.quantize(CENT)
    return Money(amount, currency) if amount else None
