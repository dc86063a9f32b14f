"""Reads a product from an object in a script, under the keys that shop software commonly uses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from crawlplatform.extract.product import values
from crawlplatform.extract.product.currencies import currency_of
from crawlplatform.extract.product.identity import identity_of, options_in
from crawlplatform.extract.product.merging import MAX_VARIANTS, merge_variants
from crawlplatform.extract.product.model import Availability, Money, ProductData
from crawlplatform.extract.product.money import parse_metadata_price
from crawlplatform.extract.product.values import first

MAX_KEYS = 300
MAX_PRICE_DEPTH = 3
# Keys are in lower case, without punctuation. The best of each kind comes first.
NAMES = ("productname", "producttitle", "itemname", "name", "title", "displayname")
IDS = ("variantid", "variationid", "skuid", "productid", "idproduct", "itemid", "pid", "id")
SKUS = ("sku", "productsku", "itemsku", "skucode", "articlenumber", "itemnumber", "reference")
GTINS = ("gtin", "gtin13", "ean", "ean13", "upc", "barcode")
BRANDS = ("brand", "brandname", "productbrand", "itembrand", "vendor", "manufacturername")
CURRENCIES = ("currency", "currencycode", "pricecurrency", "currencyiso")
SALE_PRICES = ("saleprice", "salepricemoney", "specialprice", "discountedprice")
PRICES = (
    *("finalprice", "currentprice", "sellingprice", "displayprice", "priceamount", "pricemoney"),
    *("price", "prices", "productprice", "itemprice", "pricev2"),
)
CENTS = ("centamount", "pricecents", "priceincents")
# The keys of an object that holds a price.
AMOUNTS = ("sales", "sale", "current", "final", "withtax", "gross", "value", "amount", "withouttax")
STOCK_FLAGS = {
    **dict.fromkeys(("instock", "isinstock", "available", "isavailable"), True),
    **dict.fromkeys(("availableforsale", "issalable", "issaleable", "orderable"), True),
    **dict.fromkeys(("soldout", "issoldout", "outofstock", "isoutofstock"), False),
}
STOCK_WORDS = ("availability", "stockstatus", "availabilitystatus", "inventorystatus", "stock")
QUANTITIES = ("stock", "stockquantity", "stocklevel", "inventoryquantity", "quantityavailable")
VARIANTS = ("variants", "variations", "productvariations", "productvariants", "skus")
OPTIONS = ("option1", "option2", "option3", "color", "colour", "size")
OPTION_LISTS = ("options", "attributes", "selectedoptions", "optionvalues")
SELECTED = ("selectedvariantid", "selectedvariant", "selectedorfirstavailablevariant")
DETAILS = frozenset((*SKUS, *PRICES, *SALE_PRICES, *CENTS, *STOCK_FLAGS, *VARIANTS))


def plain_key(key: str) -> str:
    return key[:60].lower().replace("_", "").replace("-", "")


class Record:
    """An object from a script, with its keys in plain form."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = {plain_key(key): fields[key] for key in islice(fields, MAX_KEYS)}

    @property
    def has_details(self) -> bool:
        return not DETAILS.isdisjoint(self.fields)

    @property
    def name(self) -> str | None:
        return first(map(values.clean_text, self.texts(*NAMES)))

    def texts(self, *keys: str) -> list[str]:
        return [value for key in keys if isinstance(value := self.fields.get(key), str) and value]

    def records(self, *keys: str) -> list["Record"]:
        return [Record(value) for key in keys if isinstance(value := self.fields.get(key), dict)]

    def variants(self) -> list["Record"]:
        """GraphQL wraps a list as {"nodes": [...]} or {"edges": [{"node": ...}]}."""
        listed = first(self.fields.get(key) for key in VARIANTS)
        if isinstance(listed, dict):
            listed = listed.get("nodes") or listed.get("edges") or list(listed.values())
        members = listed[:MAX_VARIANTS] if isinstance(listed, list) else []
        nodes = (each.get("node", each) for each in members if isinstance(each, dict))
        return [Record(each) for each in nodes if isinstance(each, dict)]


def read_product(record: Record) -> ProductData:
    product = _read_fields(record)
    selected = [name for each in record.records(*SELECTED) for name in each.texts("id")]
    selected_ids = identity_of(ids=[*record.texts(*SELECTED), *selected]).ids
    variants = [_read_variant(each, selected_ids) for each in record.variants()]
    if not variants:
        return product
    merged = merge_variants(variants)
    return replace(
        product,
        prices=merged.prices or product.prices,
        currency=product.currency or merged.currency,
        availability=merged.availability or product.availability,
        sku=product.sku or merged.sku,
        gtin=product.gtin or merged.gtin,
        identity=product.identity if len(variants) > 1 else product.identity | merged.identity,
        variants=tuple(variants) if len(variants) > 1 else (),
    )


def _read_variant(record: Record, selected_ids: frozenset[str]) -> ProductData:
    variant = _read_fields(record)
    is_marked = any(record.fields.get(key) is True for key in ("selected", "isselected"))
    title = first(record.texts("publictitle", *NAMES)) or ""
    options = list(_options(record)) or options_in(title)
    return replace(
        variant,
        name=None,
        internal_id=None,
        identity=variant.identity | identity_of(options=options, urls=record.texts("url")),
        is_default=is_marked or bool(selected_ids & variant.identity.ids),
    )


def _read_fields(record: Record) -> ProductData:
    currency = first(map(currency_of, record.texts(*CURRENCIES)))
    price = _price(record, currency, depth=0)
    brands = [*record.texts(*BRANDS), *(each.name or "" for each in record.records(*BRANDS))]
    return ProductData(
        name=record.name,
        prices=(price,) if price else (),
        currency=currency or (price.currency if price else None),
        availability=_availability(record),
        sku=first(map(values.clean_sku, record.texts(*SKUS))),
        internal_id=first(map(values.clean_sku, record.texts(*IDS))),
        gtin=first(map(values.clean_gtin, record.texts(*GTINS))),
        brand=first(map(values.clean_brand, brands)),
        identity=identity_of(ids=record.texts(*IDS, *SKUS, *GTINS)),
    )


def _price(record: Record, currency: str | None, depth: int) -> Money | None:
    """A price may be nested, as in {"price": {"with_tax": {"value": 24.5, "currency": "EUR"}}}."""
    currency = first(map(currency_of, record.texts(*CURRENCIES))) or currency
    if cents := first(parse_metadata_price(text, currency) for text in record.texts(*CENTS)):
        return replace(cents, amount=cents.amount.scaleb(-2))
    keys = PRICES if record.fields.get("onsale") is False else (*SALE_PRICES, *PRICES)
    for key in filter(record.fields.get, (*keys, *AMOUNTS) if depth else keys):
        prices = [parse_metadata_price(text, currency) for text in record.texts(key)]
        if depth < MAX_PRICE_DEPTH:
            prices += [_price(each, currency, depth + 1) for each in record.records(key)]
        if price := first(prices):
            return price
    return None


def _availability(record: Record) -> Availability | None:
    for key, means_in_stock in STOCK_FLAGS.items():
        if (flag := record.fields.get(key)) in (True, False, "true", "false"):
            is_in_stock = (flag in (True, "true")) == means_in_stock
            return Availability.IN_STOCK if is_in_stock else Availability.OUT_OF_STOCK
    if stated := first(map(values.clean_availability, record.texts(*STOCK_WORDS))):
        return stated
    if count := first(text for text in record.texts(*QUANTITIES) if text.isdecimal()):
        return Availability.IN_STOCK if count.strip("0") else Availability.OUT_OF_STOCK
    return None


def _options(record: Record) -> Iterator[str]:
    yield from record.texts(*OPTIONS)
    for listed in map(record.fields.get, OPTION_LISTS):
        members = list(listed.values()) if isinstance(listed, dict) else listed
        for each in members[:10] if isinstance(members, list) else ():
            if isinstance(option := each.get("value") if isinstance(each, dict) else each, str):
                yield option
