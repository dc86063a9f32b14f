"""The codes of currencies, and the signs that shops write for them."""

import re

MAX_SIGN_LENGTH = 80
CODES = """
    AED ARS AUD AZN BAM BDT BGN BHD BRL BYN CAD CHF CLP CNY COP CZK DKK DZD EGP EUR GBP GEL HKD HRK
    HUF IDR ILS INR IQD IRR ISK JOD JPY KES KRW KWD KZT LKR MAD MDL MKD MXN MYR NGN NOK NZD OMR PEN
    PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TND TRY TWD UAH USD UYU UZS VND XAF XOF ZAR
    AMD BOB CRC DOP GHS GTQ KGS LBP LYD MUR NPR PYG TZS UGX
"""
SIGNS_BY_CODE = """
    EUR € euro euros Euro Euros EURO eur Eur | GBP £ | USD US$ U$S | CAD C$ CA$ CDN$ | AUD A$ AU$
    | NZD NZ$ | HKD HK$ | SGD S$ | TWD NT$ | MXN MX$ | BRL R$ | PEN S/ S/. | PLN zł Zł ZŁ zl
    | CZK Kč KČ kč | HUF Ft FT | RON lei Lei LEI | BGN лв лв. ЛВ | HRK kn Kn | RSD дин дин. din
    | BAM KM | MKD ден ден. | TRY ₺ TL | CHF SFr. | RUB ₽ RUR | UAH ₴ грн грн. Грн ГРН | BYN б.р.
    | KZT ₸ тг тг. тенге | UZS сум | GEL ₾ | AZN ₼ | AMD ֏ | ILS ₪ ש"ח | INR ₹ | BDT ৳ Tk | JPY 円
    | CNY RMB | KRW ₩ 원 | VND ₫ đ VNĐ vnđ | THB ฿ บาท | IDR Rp Rp. | MYR RM | PHP ₱ | NGN ₦ | GHS ₵
    | CRC ₡ | PYG ₲ | KES KSh Ksh | SAR ر.س SR | AED د.إ | EGP ج.م | KWD د.ك KD | QAR ر.ق QR
    | TND DT Dt dt د.ت | BHD BD د.ب | JOD JD د.أ د.ا | OMR ر.ع R.O. | LYD د.ل
"""  # noqa: RUF001
SHARED_SIGNS = """
    $ ¥ 元 kr kr. Kr Kr. KR Rs Rs. ₨ R Fr. DH Dhs FCFA руб руб. Руб РУБ рублей рубля р. р
    ريال ریال درهم دينار جنيه تومان
"""  # noqa: RUF001
# A sign that several currencies share maps to itself, not to a code.
CURRENCIES = {sign: sign for sign in (*CODES.split(), *SHARED_SIGNS.split())} | {
    sign: code for code, *signs in map(str.split, SIGNS_BY_CODE.split("|")) for sign in signs
}
# Prices in these currencies have three decimals.
THREE_DECIMALS = {"BHD", "JOD", "KWD", "LYD", "OMR", "TND"}
# Prices in these have no decimals, and a point between their thousands.
POINT_FOR_THOUSANDS = {"CLP", "COP", "IDR", "ISK", "PYG", "VND"}


def currency_of(text: str) -> str | None:
    text = "".join(text[:MAX_SIGN_LENGTH].split())
    if text in CURRENCIES:
        return CURRENCIES[text]
    return text.upper() if re.fullmatch("[A-Za-z]{3}", text) else None


def is_code(currency: str) -> bool:
    return len(currency) == 3 and currency.isupper()
