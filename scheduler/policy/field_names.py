"""What a field's name says about its values, and how they may change from run to run."""

import re
from functools import lru_cache

MONEY = re.compile(r"price|cost|amount", re.IGNORECASE)
TERMS = re.compile(r"discount|saving|promo|coupon|badge|sale|deal|reduction", re.IGNORECASE)
DELIVERY = re.compile(r"shipping|delivery|postage", re.IGNORECASE)
OTHER_PRICE = re.compile(
    r"(was|old|before|previous|original|regular|list|strike|compare|special|offer|member)\w*price"
    r"|price\w*(was|old|before|previous)",
    re.IGNORECASE,
)


def is_money(name: str) -> bool:
    return MONEY.search(name) is not None


@lru_cache(maxsize=4096)
def is_offer_term(name: str) -> bool:
    """Whether a sale may give every item the same value, as with a discount or free shipping."""
    return bool(DELIVERY.search(name) or (TERMS.search(name) and "price" not in name.lower()))


@lru_cache(maxsize=4096)
def is_price(name: str) -> bool:
    return is_money(name.rpartition(".")[2]) and not is_offer_term(name)


@lru_cache(maxsize=4096)
def is_about_sales(name: str) -> bool:
    """Whether items may have it only during a sale."""
    return bool(TERMS.search(name) or OTHER_PRICE.search(name))
