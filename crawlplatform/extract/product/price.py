"""Chooses a product's price, by comparing the prices in its data with those that the page shows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.currencies import is_code
from crawlplatform.extract.product.model import Money, ProductData
from crawlplatform.extract.product.money import CENT
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import first

TAX_RATES = [Decimal(percent) / 100 for percent in (*range(4, 28), "5.5", "7.7", "8.1", "25.5")]
RETAIL_CENTS = {0, 49, 50, 90, 95, 98, 99}  # shops pick these endings for prices that include tax


def choose_price(
    trusted: Sequence[ProductData], embedded: Sequence[ProductData], shown: ShownPrices
) -> Money | None:
    """The embedded data is the last resort, since a script's "price" may be any kind of price."""
    stated = [price for source in trusted for price in source.prices]
    price = _confirmed_price(stated, shown) or _unconfirmed_price(stated, shown)
    if not price:
        in_scripts = [price for source in embedded for price in source.prices]
        price = _confirmed_price(in_scripts, shown) or _unconfirmed_price(in_scripts, shown)
    return price and replace(price, currency=_currency(price, [*trusted, *embedded], shown))


def _confirmed_price(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Return the metadata price that the page shows most prominently, if it shows any."""
    if best := shown.best:
        on_page = {each.money.amount for each in shown.ranked}
        for price in stated:
            # If 1299 is on the page too, it is not 12.99 in cents.
            if price.amount == best.money.amount * 100 and price.amount in on_page:
                return price
            if _is_same_number(price.amount, best):
                return price
            if best.money.amount in _interpretations(price.amount):
                is_exact = price.amount == best.money.amount
                return price if is_exact else replace(price, amount=best.money.amount)
    by_amount = {price.amount: price for price in reversed(stated)}
    return first(by_amount.get(each.money.amount) for each in shown.ranked)


def _unconfirmed_price(stated: list[Money], shown: ShownPrices) -> Money | None:
    """Trust the metadata, unless the page shows its price as the old one."""
    current = first(price for price in stated if price.amount not in shown.old)
    return current or (shown.best.money if shown.best else first(stated))


def _is_same_number(amount: Decimal, shown: Amount) -> bool:
    """If the metadata has 1.859 and the page has 1,859, then both marks are decimal marks."""
    return "," in shown.written and shown.written.replace(",", ".") == str(amount)


def _interpretations(amount: Decimal) -> Iterator[Decimal]:
    """Yield the prices that a page might show for an amount in its metadata.

    The amount may be unrounded, in cents, before tax, or have a point between its thousands.
    """
    yield from (amount, amount.quantize(CENT))
    if amount.as_tuple().exponent == 0:
        yield amount.scaleb(-2)
    elif amount.as_tuple().exponent == -3:
        yield amount.scaleb(3)
    if amount * 100 % 100 not in RETAIL_CENTS:
        for rate in TAX_RATES:
            gross = (amount * (1 + rate)).quantize(CENT)
            yield from (gross - CENT, gross, gross + CENT)


def _currency(price: Money, sources: list[ProductData], shown: ShownPrices) -> str | None:
    """Prefer a currency code from any source to a sign such as $."""
    if price.currency and is_code(price.currency):
        return price.currency
    stated = (source.currency for source in sources)
    on_page = (each.money.currency for each in shown.ranked if each.money.amount == price.amount)
    named = list(filter(None, [price.currency, *stated, *on_page, shown.currency]))
    return first(each for each in named if is_code(each)) or first(named)
