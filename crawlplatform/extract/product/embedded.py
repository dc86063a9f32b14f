"""Picks the page's own product from the data in its scripts, which describes others too."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any

from crawlplatform.extract.product.identity import MIN_ID_LENGTH, identity_of
from crawlplatform.extract.product.merging import MAX_VARIANTS
from crawlplatform.extract.product.model import Money, ProductData
from crawlplatform.extract.product.money import parse_metadata_price
from crawlplatform.extract.product.records import (
    IDS,
    SKUS,
    VARIANTS,
    Record,
    plain_key,
    read_product,
)
from crawlplatform.extract.product.values import similarity

MAX_OBJECTS = 30_000
MAX_CANDIDATES = 2000
MAX_PRODUCTS = 10
MIN_SIMILARITY = 0.9
OTHER_PRODUCTS = re.compile(
    r"related|recommend|upsell|crosssell|similar|recently|impression|accessor|addon|suggest"
    r"|\A(mini)?cart\Z|shipping|translation|i18n"
)
# An object under one of these names is the page's product, unless it has another product's name.
MAIN_PRODUCT = re.compile(
    r"(current|main)?product(data|json.*|attributes|variations|variants|info|details?)?"
)
SHOPIFY_KEYS = frozenset(("option1", "publictitle", "compareatprice", "handle"))


@dataclass(frozen=True)
class PageFacts:
    """What the rest of the page says of its product."""

    names: Sequence[str]
    ids: frozenset[str]  # in its URLs, its buy form and its metadata
    amounts: set[Decimal]  # shown, or in its metadata
    price: Decimal | None  # the most prominent of them


def embedded_products(values: list[tuple[str, object]], facts: PageFacts) -> list[ProductData]:
    """Return the descriptions of the page's product, the surest first."""
    ranked = sorted(islice(_descriptions(values, facts), MAX_PRODUCTS), key=lambda pair: -pair[0])
    return [_in_major_units(read_product(record), record, facts) for _, record in ranked]


def _descriptions(
    values: list[tuple[str, object]], facts: PageFacts
) -> Iterator[tuple[int, Record]]:
    pending = deque((plain_key(name), value) for name, value in values)
    candidates = 0
    for _ in range(MAX_OBJECTS):
        if not pending or candidates == MAX_CANDIDATES:
            return
        name, value = pending.popleft()
        if OTHER_PRODUCTS.search(name):
            continue
        if (record := _record(name, value)) and record.has_details:
            candidates += 1
            if score := _score(name, record, facts):
                yield score, record
                continue
        if len(pending) < MAX_OBJECTS:
            pending.extend(islice(_members(value), MAX_VARIANTS))


def _members(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        yield from ((plain_key(k), each) for k, each in value.items() if _is_container(each))
    elif isinstance(value, list):
        yield from (("", each) for each in value if _is_container(each))


def _is_container(value: object) -> bool:
    return isinstance(value, dict | list)


def _record(name: str, value: object) -> Record | None:
    if isinstance(value, list):
        return Record({"variants": value}) if name in VARIANTS or _are_variants(value) else None
    if not isinstance(value, dict):
        return None
    return Record(_from_magento(value) if "optionPrices" in value else value)


def _are_variants(members: list[Any]) -> bool:
    """Shopify's themes and WooCommerce embed the variants alone, without their product."""
    keys = members[0].keys() if members and isinstance(members[0], dict) else ()
    return ("price" in keys and "available" in keys) or "variation_id" in keys or "option1" in keys


def _score(name: str, record: Record, facts: PageFacts) -> int:
    """Count the signs that the record describes the page's product."""
    variants = record.variants()
    own_ids = identity_of(ids=record.texts(*IDS, *SKUS, "handle", "slug")).ids
    variant_ids = {text.lower() for each in variants for text in each.texts(*IDS, *SKUS)}
    shared = (own_ids | variant_ids) & facts.ids
    is_sure = any(len(each) >= MIN_ID_LENGTH for each in shared)
    if title := record.name:
        is_named = any(similarity(title, each) >= MIN_SIMILARITY for each in facts.names)
        return 2 * (is_sure or (is_named and bool(shared))) + is_named
    is_main = bool(MAIN_PRODUCT.fullmatch(name)) or _has_sku_and_known_price(record, facts)
    return 2 * bool(is_sure or shared & variant_ids) + is_main


def _has_sku_and_known_price(record: Record, facts: PageFacts) -> bool:
    prices = (parse_metadata_price(text, None) for text in record.texts("price"))
    return bool(record.texts(*SKUS)) and any(each and each.amount == facts.price for each in prices)


def _from_magento(config: dict[str, Any]) -> dict[str, Any]:
    """Magento has a table for each field, in which the keys are the variants' ids."""

    def table(parent: dict[str, Any], name: str) -> dict[str, Any]:
        return found if isinstance(found := parent.get(name), dict) else {}

    def variant(variant_id: str) -> dict[str, Any]:
        options = table(table(config, "index"), variant_id)
        # For each attribute and option, "salable" lists the variants that can be bought.
        attribute, option = next(iter(options.items()), ("", ""))
        salable = table(table(config, "salable"), attribute)
        in_stock = salable.get(option, []) if isinstance(option, str) else []
        return {
            "id": variant_id,
            "sku": table(config, "sku").get(variant_id),
            "prices": table(config, "optionPrices")[variant_id],
            "options": options,
            "available": variant_id in in_stock if salable and isinstance(in_stock, list) else None,
            "selected": bool(options) and options == config.get("defaultValues"),
        }

    ids = islice(table(config, "optionPrices"), MAX_VARIANTS)
    return {"id": config.get("productId"), "variants": list(map(variant, ids))}


def _in_major_units(product: ProductData, record: Record, facts: PageFacts) -> ProductData:
    """Whole prices may be in cents. The page's prices show that, or else Shopify's keys do."""
    amounts = [price.amount for each in (product, *product.variants) for price in each.prices]
    if any(amount.as_tuple().exponent != 0 or amount in facts.amounts for amount in amounts):
        return product
    keys = {key for each in (record, *record.variants()[:1]) for key in each.fields}
    is_shopify = keys & SHOPIFY_KEYS or {"variants", "available"} <= keys
    if is_shopify or any(amount / 100 in facts.amounts for amount in amounts):
        return _from_cents(product)
    return product


def _from_cents(product: ProductData) -> ProductData:
    prices = (Money(each.amount.scaleb(-2), each.currency) for each in product.prices)
    return replace(product, prices=(*prices,), variants=(*map(_from_cents, product.variants),))
