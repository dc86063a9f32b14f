"""Parses amounts and currencies, from metadata and from visible text."""

import re
from decimal import Decimal

from price_parser import Price

from crawlplatform.extract.product.model import Money

MAX_PRICE_LENGTH = 80
CENT = Decimal("0.01")
CODES = """
    AED ARS AUD AZN BAM BDT BGN BHD BRL BYN CAD CHF CLP CNY COP CZK DKK DZD EGP EUR GBP GEL HKD HRK
    HUF IDR ILS INR IQD IRR ISK JOD JPY KES KRW KWD KZT LKR MAD MDL MKD MXN MYR NGN NOK NZD OMR PEN
    PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TND TRY TWD UAH USD UYU UZS VND XAF XOF ZAR
    AMD BOB CRC DOP GHS GTQ KGS LBP MUR NPR PYG TZS UGX
"""
SIGNS_BY_CODE = """
    EUR € euro euros Euro Euros EURO eur Eur | GBP £ | USD US$ U$S | CAD C$ CA$ CDN$ | AUD A$ AU$
    | NZD NZ$ | HKD HK$ | SGD S$ | TWD NT$ | MXN MX$ | BRL R$ | PEN S/ S/. | PLN zł Zł ZŁ zl
    | CZK Kč KČ kč | HUF Ft FT | RON lei Lei LEI | BGN лв лв. ЛВ | HRK kn Kn | RSD дин дин. din
    | BAM KM | MKD ден ден. | TRY ₺ TL | CHF SFr. | RUB ₽ RUR | UAH ₴ грн грн. Грн ГРН | BYN б.р.
    | KZT ₸ тг тг. тенге | UZS сум | GEL ₾ | AZN ₼ | AMD ֏ | ILS ₪ ש"ח | INR ₹ | BDT ৳ Tk | JPY 円
    | CNY RMB | KRW ₩ 원 | VND ₫ đ VNĐ vnđ | THB ฿ บาท | IDR Rp Rp. | MYR RM | PHP ₱ | NGN ₦ | GHS ₵
    | CRC ₡ | PYG ₲ | KES KSh Ksh | SAR ر.س SR | AED د.إ | EGP ج.م | KWD د.ك KD | QAR ر.ق QR
"""  # noqa: RUF001
SHARED_SIGNS = """
    $ ¥ 元 kr kr. Kr Kr. KR Rs Rs. ₨ R Fr. DH Dhs FCFA руб руб. Руб РУБ рублей рубля р. р
    ريال ریال درهم دينار جنيه تومان
"""  # noqa: RUF001
# A sign that several currencies share maps to itself, not to a code.
CURRENCIES = {sign: sign for sign in (*CODES.split(), *SHARED_SIGNS.split())} | {
    sign: code for code, *signs in map(str.split, SIGNS_BY_CODE.split("|")) for sign in signs
}
THREE_DECIMALS = {"BHD", "JOD", "KWD", "OMR", "TND"}
UNDER_ONE = re.compile(r"\D*0([.,])\d")  # the separator after a lone 0 is a decimal point
MACHINE_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]+)?([eE]\+?[0-9])?")


def currency_of(text: str) -> str | None:
    text = "".join(text[:MAX_PRICE_LENGTH].split())
    if text in CURRENCIES:
        return CURRENCIES[text]
    return text.upper() if re.fullmatch("[A-Za-z]{3}", text) else None


def is_code(currency: str) -> bool:
    return len(currency) == 3 and currency.isupper()


def parse_metadata_price(text: str, currency: str | None) -> Money | None:
    """Metadata should use a decimal point, but often has a price in any format."""
    text = text.strip()[:MAX_PRICE_LENGTH]
    if MACHINE_NUMBER.fullmatch(text):
        return _money(Decimal(text), currency)
    return None if text.startswith("-") else parse_price(text, currency)


def parse_price(text: str, currency: str | None) -> Money | None:
    point = "." if currency in THREE_DECIMALS and "." in text else None
    if small := UNDER_ONE.match(text):
        point = small[1]
    price = Price.fromstring(text.replace("\u2019", "'"), decimal_separator=point)
    return _money(price.amount, currency or CURRENCIES.get(price.currency or ""))


def decimal_string(amount: Decimal) -> str:
    """Format an amount without the zeros that a database pads with, as in 19.900000."""
    padded = -int(amount.as_tuple().exponent) > 2
    if padded and amount == amount.quantize(CENT):
        return f"{amount:.2f}"
    return f"{amount.normalize() if padded else amount:f}"


def _money(amount: Decimal | None, currency: str | None) -> Money | None:
    """Zero counts as no price, because templates write it when they have none."""
    if amount is None or amount >= 10**12:
        return None
    if amount != round(amount, 4):  # a float's noise, or tax that was never rounded
        amount = amount.quantize(CENT)
    return Money(amount, currency) if amount else None
