"""Decides which of an item's fields are quantities, to be sorted and charted as numbers.

This is stricter than ``as_number``, which also finds the 2 in the name "Kettle 2".
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from scheduler.policy.field_names import is_money
from scheduler.policy.fields import MAX_DEPTH, Fields
from scheduler.policy.numbers import MAX_LENGTH, as_number

# One number, perhaps with a currency's code or sign before it and a short unit after it.
QUANTITY = re.compile(r"(?:[A-Z]{3})?\W*\d[\W\d]*[^\W\d]{0,3}\W*")
IDENTIFIER = re.compile(
    r"(?:^|[._ -])(?:id|sku|gtin[0-9]*|ean|upc|isbn|mpn|zip|postcode|phone)$", re.IGNORECASE
)
MAX_CHARTED = Decimal("1e100")


def quantity(name: str, value: Any) -> Decimal | None:
    if isinstance(value, str) and (
        len(value) > MAX_LENGTH or not (QUANTITY.fullmatch(value) or is_money(name))
    ):
        return None
    return as_number(value)


def chartable(
    item: Fields, prefix: str = "", depth: int = MAX_DEPTH
) -> Iterator[tuple[str, float]]:
    """Yield the name and number of each quantity, including nested ones such as "offer.price"."""
    for field, value in item.items():
        name = prefix + field
        if isinstance(value, dict):
            yield from chartable(value, f"{name}.", depth - 1) if depth > 1 else ()
        elif (number := quantity(name, value)) is not None and (
            abs(number) < MAX_CHARTED and not IDENTIFIER.search(name)
        ):
            yield name, float(number)
