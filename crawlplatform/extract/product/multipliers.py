"""Reads what scales the number before it: the K of $54K, the 万 of 12.8万, or the p of 85p."""

import re
from dataclasses import dataclass
from decimal import Decimal

from crawlplatform.extract.product.model import Money
from crawlplatform.extract.product.vocabulary import LETTER

WORDS_BY_POWER = {
    3: """
        thousand tsd tausend mille tys tis тыс тис хил ezer ribu rb nghìn ngàn ألف الف هزار
    """,
    6: """
        million millions mn mln mio millionen millón millones milhão milhões milione milioni miljoen
        milj mill milyon millió млн juta jt triệu مليون میلیون ล้าน
    """,
    9: """
        billion bn mrd mld milliard milliards milliarde milliarden miliardi miljard milyar miliar
        млрд tỷ tỉ مليار میلیارد
    """,
}
RUPEES = ("INR", "PKR", "NPR", "LKR", "BDT", "Rs", "Rs.", "₨", None)
# These multiply only in some currencies, or by a different power in each.
LOCAL_POWERS: dict[str, dict[str | None, int]] = {
    **dict.fromkeys(("lakh", "lakhs", "lac", "lacs", "l"), dict.fromkeys(RUPEES, 5)),
    **dict.fromkeys(("crore", "crores", "cr"), dict.fromkeys(RUPEES, 7)),
    "mil": {"BRL": 3, "MXN": 3, "COP": 3, "CLP": 3, "ARS": 3, "PEN": 3, "CZK": 6},
    "mi": {"BRL": 6},
    "bin": {"TRY": 3},
    "tr": {"VND": 6},
}
POWERS = {word: power for power, words in WORDS_BY_POWER.items() for word in words.split()} | {
    "k": 3,
    "m": 6,
    "mm": 6,
    "b": 9,
    "千": 3,
    "万": 4,
    "萬": 4,
    "百万": 6,
    "千万": 7,
    "億": 8,
    "亿": 8,
    "천": 3,
    "만": 4,
    "백만": 6,
    "천만": 7,
    "억": 8,
}
WORDS = "|".join(word for word in (*POWERS, *LOCAL_POWERS) if len(word) > 1 and word != "mm")
ASIAN = "百万|千万|백만|천만|[千万萬億亿천만억]"
# A letter after a space is usually a size, as in "$20 M L XL".
MULTIPLIER = re.compile(
    rf"""
      [ ]?(?P<asian>{ASIAN})(?P<rest>(?:[ ]?\d[\d,]{{0,4}}(?:{ASIAN}|(?=[ ]?[円元원]))){{0,3}})
    | [ ]?(?P<word>(?i:{WORDS}))(?!{LETTER}|-{LETTER})\.?(?:[ ](?:de|di|of)\b|[ ]d')?
    | (?P<letter>MM|[kKmMBL]|[ ][kK](?=[ ]?(?:[\n$£€]|\Z))|[ ]M(?=[$£€]))(?![^\W_]|[-²³])
    """,
    re.VERBOSE,
)
ASIAN_PART = re.compile(rf"([\d,]+)({ASIAN})?")
MINOR_UNIT = re.compile(rf"(?: ?(?:[¢￠]|cents?|pence)|[pc])(?!{LETTER}|\d|-{LETTER})")
CURRENCY_OF_MINOR_UNIT = {
    "p": "GBP",
    "pence": "GBP",
    "¢": "$",
    "￠": "$",
    **dict.fromkeys(("c", "cent", "cents")),
}


@dataclass(frozen=True)
class Multiplier:
    word: str
    end: int
    addend: int = 0  # the 2800 of 1万2800円

    def apply(self, number: Decimal, currency: str | None) -> Money | None:
        """Return None if the word's meaning is not known for this currency."""
        if self.word in CURRENCY_OF_MINOR_UNIT:
            return Money(number.scaleb(-2), currency or CURRENCY_OF_MINOR_UNIT[self.word])
        power = POWERS.get(self.word) or LOCAL_POWERS.get(self.word, {}).get(currency)
        if power is None:
            return None
        return Money(Decimal(round(number.scaleb(power)) + self.addend), currency)


def multiplier_at(text: str, position: int) -> Multiplier | None:
    if not (found := MULTIPLIER.match(text, position)):
        return None
    word = (found["asian"] or found["word"] or found["letter"]).strip().lower()
    parts = ASIAN_PART.findall(found["rest"] or "")
    addend = sum(int(digits.replace(",", "")) * 10 ** POWERS.get(unit, 0) for digits, unit in parts)
    return Multiplier(word, found.end(), addend)


def minor_unit_at(text: str, position: int) -> Multiplier | None:
    found = MINOR_UNIT.match(text, position)
    return Multiplier(found[0].strip(), found.end()) if found else None
