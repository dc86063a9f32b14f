"""Settles the price between what the metadata states and what the page shows."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from crawlplatform.extract.product.model import Claim, Money
from crawlplatform.extract.product.money import CENT, is_code
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import first

TAX_RATES = [Decimal(percent) / 100 for percent in (*range(4, 28), "5.5", "7.7", "8.1", "25.5")]
CHOSEN_CENTS = {0, 49, 50, 90, 95, 98, 99}  # endings that a shopkeeper picks, and tax does not


def settle_price(claims: list[Claim], shown: ShownPrices) -> Money | None:
    stated = [price for claim in claims for price in claim.prices]
    price = _confirmed(stated, shown) or _unconfirmed(stated, shown)
    return price and replace(price, currency=_currency(price, claims, shown))


def _confirmed(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Of the stated prices, the one that the page shows most plainly."""
    if best := shown.best:
        plain = {each.money.amount for each in shown.ranked}
        for price in stated:
            # If 1299 is on the page too, it is not 12.99 in cents.
            if price.amount == best.money.amount * 100 and price.amount in plain:
                return price
            if best.money.amount in _readings(price.amount):
                is_exact = price.amount == best.money.amount
                return price if is_exact else replace(price, amount=best.money.amount)
    by_amount = {price.amount: price for price in reversed(stated)}
    return first(by_amount.get(each.money.amount) for each in shown.ranked)


def _unconfirmed(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Metadata is believed unless it gives the old price."""
    current = first(price for price in stated if price.amount not in shown.former)
    return current or (shown.best.money if shown.best else first(stated))


def _readings(amount: Decimal) -> Iterator[Decimal]:
    """Metadata may be unrounded, in cents, before tax, or have a point between its thousands."""
    yield from (amount, amount.quantize(CENT))
    if amount.as_tuple().exponent == 0:
        yield amount.scaleb(-2)
    elif amount.as_tuple().exponent == -3:
        yield amount.scaleb(3)
    if amount * 100 % 100 not in CHOSEN_CENTS:
        for rate in TAX_RATES:
            gross = (amount * (1 + rate)).quantize(CENT)
            yield from (gross - CENT, gross, gross + CENT)


def _currency(price: Money, claims: list[Claim], shown: ShownPrices) -> str | None:
    """A code, from wherever there is one, before a sign such as $."""
    if price.currency and is_code(price.currency):
        return price.currency
    beside = (each.money.currency for each in shown.ranked if each.money.amount == price.amount)
    named = list(filter(None, [price.currency, *(claim.currency for claim in claims), *beside]))
    return first(each for each in named if is_code(each)) or first(named)
