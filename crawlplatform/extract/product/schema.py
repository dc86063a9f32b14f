"""Finds schema.org products in JSON-LD or microdata, and reads their fields."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from crawlplatform.extract.product import values
from crawlplatform.extract.product.model import Availability, Money, ProductData
from crawlplatform.extract.product.money import currency_of, parse_metadata_price
from crawlplatform.extract.product.values import first, only_value

Node = dict[str, Any]

MAX_VALUES = 50_000
MAX_LIST_LENGTH = 500
MAX_PRODUCTS = 100
MAX_OFFERS = 100  # of one product, and values of one property
PRODUCTS = {"product", "productgroup", "productmodel", "individualproduct", "someproducts"}
PRODUCTS_IF_OFFERED = {"book", "car", "vehicle", "softwareapplication", "videogame"}
OFFERS = {"offer", "aggregateoffer"}
# These may lead to the page's main product. Other properties lead to reviews or other products.
MAIN_ENTITY_KEYS = ("@graph", "mainentity", "mainentityofpage", "maincontentofpage", "product")
GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "ean", "isbn")
NOT_CHARGED = ("listprice", "strikethroughprice", "msrp", "srp", "installment")


class Graph:
    def __init__(self, roots: Iterable[object]) -> None:
        self._nodes_left = MAX_VALUES  # references can expand a small graph into a huge tree
        self._by_id: dict[str, Node] = {}
        self._top_nodes = list(self._find_top_nodes(self._normalize(list(roots))))
        self.types = {kind for node in self._top_nodes for kind in _types(node)}

    def products(self) -> list[ProductData]:
        nodes = [node for node in self._top_nodes if _is_product(node)]
        products = [self._read_product(node) for node in nodes[:MAX_PRODUCTS]]
        offers = [node for node in self._top_nodes if _types(node) & OFFERS][:MAX_PRODUCTS]
        for offer in offers:
            offered = self._nodes(offer, "itemoffered")
            products += [self._read_product(node | {"offers": [offer]}) for node in offered[:1]]
        return products

    def loose_offers(self) -> ProductData:
        """Read the offers and prices that the markup ties to no product."""
        offers = [node for node in self._top_nodes if not _is_product(node) and "price" in node]
        untyped = [node for node in self._top_nodes if not _types(node)]
        inner = [each for node in untyped for each in node.get("offers", [])]
        skus = [sku for node in untyped for sku in node.get("sku", [])]
        return self._read_product({"offers": offers + inner, "sku": skus})

    def _normalize(self, roots: list[object]) -> list[Any]:
        """Copy the data with lower-case keys, and each value a flat list of strings and nodes."""
        copied: list[Any] = []
        pending: deque[tuple[object, list[Any]]] = deque([(roots, copied)])
        for _ in range(MAX_VALUES):
            if not 0 < len(pending) <= MAX_VALUES:
                break
            value, into = pending.popleft()
            if isinstance(value, list):
                pending.extend((each, into) for each in value[:MAX_LIST_LENGTH])
            elif isinstance(value, dict):
                node: Node = {}
                into.append(node)
                for key, each in value.items():
                    pending.append((each, node.setdefault(_term(key), [])))
                if isinstance(name := value.get("@id"), str) and value.keys() - {"@id", "@type"}:
                    self._by_id.setdefault(name, node)
            elif isinstance(value, str):
                into.append(value)
        return copied

    def _find_top_nodes(self, roots: list[Any]) -> Iterator[Node]:
        pending = deque(roots)
        while pending:
            if isinstance(node := pending.popleft(), dict):
                yield node
                keys = (*MAIN_ENTITY_KEYS, "offers") if not _is_product(node) else ("@graph",)
                pending.extend(each for key in keys for each in node.get(key, []))

    def _nodes(self, node: Node, *keys: str) -> list[Node]:
        found = [each for key in keys for each in node.get(key, [])[:MAX_OFFERS]]
        found = found[: max(self._nodes_left, 0)]
        self._nodes_left -= len(found)
        return [self._resolved(each) for each in found if isinstance(each, dict)]

    def _resolved(self, node: Node) -> Node:
        is_reference = node.keys() <= {"@id", "@type"}
        return self._by_id.get(first(_texts(node, "@id")) or "", node) if is_reference else node

    def _read_product(self, node: Node) -> ProductData:
        variants = self._nodes(node, "hasvariant")
        offers = list(islice(self._offers([node, *variants]), MAX_OFFERS))
        parsed = [_offer(each, self._nodes(each, "pricespecification")) for each in offers]
        offered = merge_variants(parsed)
        brands = [*self._names(node, "brand"), *self._names(node, "manufacturer")]
        ids = _texts(node, "productid", "productgroupid")
        return replace(
            offered,
            name=first(map(values.clean_text, _texts(node, "name"))),
            sku=_sku(node) or offered.sku or first(map(values.clean_sku, ids)),
            gtin=_gtin(node) or offered.gtin,
            brand=first(map(values.clean_brand, brands)),
            url=first(_texts(node, "url")),
        )

    def _offers(self, products: list[Node]) -> Iterator[Node]:
        """A product counts as an offer too, since many carry their price themselves."""
        for product in products:
            for offer in self._nodes(product, "offers", "offer", "offerdetails"):
                yield offer
                yield from self._nodes(offer, "offers")
            yield product

    def _names(self, node: Node, key: str) -> list[str]:
        named = [name for each in self._nodes(node, key) for name in _texts(each, "name")]
        return named or _texts(node, key)


def merge_variants(variants: list[ProductData]) -> ProductData:
    """Merge offers or variants into one product, which is in stock if any of them is."""
    ordered = sorted(variants, key=lambda each: each.availability == Availability.OUT_OF_STOCK)
    prices = dict.fromkeys(price for each in ordered for price in each.prices)
    return ProductData(
        name=first(each.name for each in variants),
        prices=tuple(prices)[:MAX_OFFERS],
        currency=first(each.currency for each in ordered),
        availability=first(each.availability for each in ordered),
        sku=only_value(each.sku for each in variants),
        gtin=only_value(each.gtin for each in variants),
        brand=first(each.brand for each in variants),
        url=first(each.url for each in variants),
        is_range=any(each.is_range for each in variants),
    )


def _offer(offer: Node, specifications: list[Node]) -> ProductData:
    parts = [offer, *filter(_is_charged, specifications)]
    currency = first(currency_of(text) for part in parts for text in _texts(part, "pricecurrency"))
    return ProductData(
        prices=tuple(price for part in parts for price in _prices(part, currency)),
        currency=currency,
        availability=first(map(values.clean_availability, _texts(offer, "availability"))),
        sku=_sku(offer),
        gtin=_gtin(offer),
        is_range="lowprice" in offer,
    )


def _prices(node: Node, currency: str | None) -> Iterator[Money]:
    texts = _texts(node, "price", "lowprice")[:5]
    return filter(None, (parse_metadata_price(text, currency) for text in texts))


def _is_charged(specification: Node) -> bool:
    types = map(_term, _texts(specification, "pricetype"))
    is_delivery = "deliverychargespecification" in _types(specification)
    return not is_delivery and not any(kind in NOT_CHARGED for kind in types)


def _sku(node: Node) -> str | None:
    return first(map(values.clean_sku, _texts(node, "sku")))


def _gtin(node: Node) -> str | None:
    return first(map(values.clean_gtin, _texts(node, *GTINS)))


def _is_product(node: Node) -> bool:
    types = _types(node)
    return bool(types & PRODUCTS or (types & PRODUCTS_IF_OFFERED and "offers" in node))


def _types(node: Node) -> set[str]:
    return set(map(_term, _texts(node, "@type")))


def _texts(node: Node, *keys: str) -> list[str]:
    """Return the properties' strings, including those wrapped in @value to give them a language."""
    found = (each for key in keys for each in node.get(key, [])[:10])
    plain = (first(each.get("@value", [])) if isinstance(each, dict) else each for each in found)
    return [each for each in plain if isinstance(each, str)]


def _term(name: str) -> str:
    """Strip the vocabulary from a name such as http://schema.org/Product or schema:name."""
    return name[-100:].strip().rstrip("/").rpartition("/")[2].rpartition(":")[2].lower()
