"""Joins what is known of several offers or variants into one product."""

from collections.abc import Sequence
from dataclasses import replace

from crawlplatform.extract.product.model import Availability, Identity, ProductData
from crawlplatform.extract.product.values import first, only_value

MAX_VARIANTS = 1000  # or offers, of one product
MAX_PRICES = 100


def merge_variants(variants: Sequence[ProductData]) -> ProductData:
    """The product is in stock if any variant is, and has a code only if they all agree on it."""
    ordered = sorted(variants, key=lambda each: each.availability == Availability.OUT_OF_STOCK)
    prices = dict.fromkeys(price for each in ordered for price in each.prices)
    return ProductData(
        name=first(each.name for each in variants),
        prices=tuple(prices)[:MAX_PRICES],
        currency=first(each.currency for each in ordered),
        availability=first(each.availability for each in ordered),
        sku=only_value(each.sku for each in variants),
        internal_id=only_value(each.internal_id for each in variants),
        gtin=only_value(each.gtin for each in variants),
        brand=first(each.brand for each in variants),
        url=first(each.url for each in variants),
        is_range=any(each.is_range for each in variants),
        identity=Identity(
            frozenset(name for each in variants for name in each.identity.ids),
            frozenset(name for each in variants for name in each.identity.options),
        ),
    )


def group_variants(variants: Sequence[ProductData]) -> ProductData:
    """Merge the variants, and keep them so that one can be selected."""
    if len(variants) == 1:
        return variants[0]
    # A page may describe one product twice, and list its variants in only one description.
    listed = max((each.variants for each in variants), key=len)
    return replace(merge_variants(variants), identity=Identity(), variants=listed or (*variants,))
