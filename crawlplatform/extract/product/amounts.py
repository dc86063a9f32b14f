"""Finds every amount of money in a page's text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from crawlplatform.extract.product.currencies import CURRENCIES, currency_of, is_code
from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.model import Money
from crawlplatform.extract.product.money import parse_price
from crawlplatform.extract.product.multipliers import Multiplier, minor_unit_at, multiplier_at
from crawlplatform.extract.product.notation import Notation
from crawlplatform.extract.product.vocabulary import LETTER, PRICE_HINT, PRICE_LABEL, RATE

MAX_NUMBERS = 20_000
MAX_AMOUNTS = 2000
SIGN_DISTANCE = 8  # characters between a currency sign and its number
LABEL_DISTANCE = 20
NUMBER = re.compile(
    r"""
    (?<!\d)(?<!\d[.,])
    (?: (?!0)\d{1,3}(?:(?:,\d\d){0,2}[., '\u2019]\d{3}){1,3} | \d{1,9}
      | (?:(?<=[$£€])|(?<=[$£€][ ]))(?=\.\d)                       # $.99
    )
    (?: [ ]?[.,]\d{1,4} | [ ][.,][ ]\d\d
      | (?:€[ ]?\d\d | [ ]€[ ]?\d\d(?=[ ]?\n)) (?![.,]\d|[ ]?€)    # 19€99
      | (?P<round>[.,:][-\u2013]{1,2})                             # 19,-
    )?
    (?<![$£€ ])(?!\d|[ ]?%)
    """,
    re.VERBOSE,
)
SIGN = "|".join(
    re.escape(sign).replace(r"\$", r" ?\$") if len(sign) > 1 else re.escape(sign)
    for sign in sorted(CURRENCIES, key=len, reverse=True)
)
SIGN_BEFORE = re.compile(rf"(?:(?<!{LETTER})|(?!{LETTER}))({SIGN})(\s{{0,2}})\Z")
SIGN_AFTER = re.compile(rf"(\s{{0,2}})({SIGN})(?:(?<!{LETTER})|(?!{LETTER}))")
SMALL_NUMBER = re.compile(r"\d{1,3}([.,]\d\d?)?")
RANGE = re.compile(r" ?[-\u2013] ?\d[\d., ]{0,12}(?<! )")


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Amount:
    money: Money
    written: str  # the number alone
    box: Box
    start: int  # the span includes the currency sign
    end: int
    labelled: bool  # a class or the preceding word marks it as a price


def find_amounts(layout: Layout, notation: Notation) -> list[Amount]:
    return list(islice(_amounts(layout, notation), MAX_AMOUNTS))


def _amounts(layout: Layout, notation: Notation) -> Iterator[Amount]:
    previous_end = 0  # a sign between two numbers belongs to only one of them
    for number in islice(NUMBER.finditer(layout.text), MAX_NUMBERS):
        if number.start() < previous_end:  # the 2800 of 1万2800円
            continue
        if amount := _amount(layout, notation, number, previous_end):
            previous_end = amount.end
            yield amount


def _amount(
    layout: Layout, notation: Notation, number: re.Match[str], previous_end: int
) -> Amount | None:
    box = layout.box_at(number.start())
    labelled = any(PRICE_HINT.search(each.hints) for each in box.ancestry(4) if each.size < 200)
    multiplier = _multiplier(layout, number)
    figure = Span(number.start(), multiplier.end if multiplier else number.end())
    sign, start, end = _sign(layout, figure, previous_end, across_lines=labelled)
    label_start = max(start - LABEL_DISTANCE, previous_end)
    is_named = bool(PRICE_LABEL.search(layout.text, label_start, start))
    starts_line = is_named or (labelled and not layout.before(start).strip())
    alone = starts_line and len(number[0]) > 2 and _ends_line(layout, end)
    if not sign and (unit := _minor_unit(layout, notation, number, labelled=labelled or is_named)):
        multiplier, end = unit, unit.end
    elif not (sign or number["round"] or alone):
        return None
    is_rate = bool(RATE.match(layout.text, end))
    notation = replace(notation, is_rate=is_rate, sign_follows=end > figure.end)
    written = re.sub(r" ?([.,]) ?", r"\1", number[0])
    money = parse_price(written, currency_of(sign), notation, multiplier)
    return Amount(money, written, box, start, end, labelled or is_named) if money else None


def _multiplier(layout: Layout, number: re.Match[str]) -> Multiplier | None:
    """An M or an L in another element than the number is a size, unless that is like 1.2."""
    found = multiplier_at(layout.text, number.end())
    if found and found.word in ("m", "l") and not re.search(r"[.,]\d\Z", number[0]):
        return found if layout.box_at(number.end() - 1) is layout.box_at(found.end - 1) else None
    return found


def _minor_unit(
    layout: Layout, notation: Notation, number: re.Match[str], *, labelled: bool
) -> Multiplier | None:
    """Find the ¢ of 99¢, or the p of 85p, but not that of 1080p or of "4K at 60p"."""
    unit = minor_unit_at(layout.text, number.end())
    if not unit or not SMALL_NUMBER.fullmatch(number[0]):
        return None
    if unit.word not in ("p", "c"):
        return unit
    is_alone = not (layout.before(number.start()) + layout.after(unit.end)).strip()
    is_price = labelled or RATE.match(layout.text, unit.end) or (is_alone and len(number[0]) != 3)
    return unit if is_price and notation.locale_mark != "," else None


def _ends_line(layout: Layout, end: int) -> bool:
    """One more letter may follow, since a shop's font can draw it as a currency sign."""
    rest = layout.after(end).strip(" *")
    return not rest or (len(rest) == 1 and layout.box_at(end + 1) is not layout.box_at(end - 1))


def _sign(
    layout: Layout, figure: Span, previous_end: int, *, across_lines: bool
) -> tuple[str, int, int]:
    """Return the currency sign, if any, and the span of the number with its sign."""
    start, end = figure
    if "€" in layout.text[start:end]:
        return "€", start, end
    before = SIGN_BEFORE.search(layout.text, max(start - SIGN_DISTANCE, previous_end), start)
    after = SIGN_AFTER.match(layout.text, end)
    if before and "\n" not in before[2]:
        is_named = after and before[1] == "$" and is_code(after[2])
        return after[2] if after and is_named else before[1], before.start(), end
    if after and "\n" not in after[1] and not _is_next_sign(layout.after(after.end()), after[2]):
        return after[2], start, after.end()
    if (upper := RANGE.match(layout.text, end)) and end - start > 2:
        shared = SIGN_AFTER.match(layout.text, upper.end())
        return shared[2] if shared else "", start, end
    if across_lines and before and not layout.before(before.start()):
        return before[1], before.start(), end
    if across_lines and after and not layout.after(after.end()).strip():
        return after[2], start, after.end()
    return "", start, end


def _is_next_sign(rest: str, sign: str) -> bool:
    """In "size 42 € 19.99", the sign belongs to 19.99, which has no other sign."""
    number = re.match(r" ?\d[\d., ]*+", rest)
    return number is not None and not rest.startswith((sign, "%"), number.end())
