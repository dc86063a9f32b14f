"""Finds schema.org products in JSON-LD or microdata, and reads their fields."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from operator import or_
from typing import Any

from crawlplatform.extract.product import values
from crawlplatform.extract.product.currencies import currency_of
from crawlplatform.extract.product.identity import identity_of, options_in
from crawlplatform.extract.product.merging import MAX_VARIANTS, merge_variants
from crawlplatform.extract.product.model import Identity, Money, ProductData
from crawlplatform.extract.product.money import parse_metadata_price
from crawlplatform.extract.product.values import first

Node = dict[str, Any]

MAX_VALUES = 50_000
MAX_PRODUCTS = 100
MAX_NODES = 10_000  # offers, variants and the like that are read
PRODUCTS = {"product", "productgroup", "productmodel", "individualproduct", "someproducts"}
PRODUCTS_IF_OFFERED = {"book", "car", "vehicle", "softwareapplication", "videogame"}
OFFERS = {"offer", "aggregateoffer"}
# These may lead to the page's main product. Other properties lead to reviews or other products.
MAIN_ENTITY_KEYS = ("@graph", "mainentity", "mainentityofpage", "maincontentofpage", "product")
GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "ean", "isbn")
GROUP_IDS = ("@id", "productgroupid")
OPTIONS = ("color", "size", "material", "pattern")
NOT_CHARGED = ("listprice", "strikethroughprice", "msrp", "srp", "installment")


class Graph:
    def __init__(self, roots: Iterable[object]) -> None:
        self._nodes_left = MAX_NODES  # references can expand a small graph into a huge tree
        self._by_id: dict[str, Node] = {}
        self._top_nodes = list(self._find_top_nodes(self._normalize(list(roots))))
        self.types = {kind for node in self._top_nodes for kind in _types(node)}

    def products(self) -> list[ProductData]:
        nodes = self._grouped([node for node in self._top_nodes if _is_product(node)])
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
                pending.extend((each, into) for each in value[:MAX_VARIANTS])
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
        found = [each for key in keys for each in node.get(key, [])[:MAX_VARIANTS]]
        found = found[: max(self._nodes_left, 0)]
        self._nodes_left -= len(found)
        return [self._resolved(each) for each in found if isinstance(each, dict)]

    def _resolved(self, node: Node) -> Node:
        is_reference = node.keys() <= {"@id", "@type"}
        return self._by_id.get(first(_texts(node, "@id")) or "", node) if is_reference else node

    def _grouped(self, products: list[Node]) -> list[Node]:
        """Move the variants that name their group into that group's hasVariant."""
        members: dict[str | None, list[Node]] = defaultdict(list)
        for node in products:
            parents = self._nodes(node, "isvariantof")
            parent_ids = [name for each in parents for name in _texts(each, *GROUP_IDS)]
            members[first([*parent_ids, *_texts(node, "inproductgroupwithid")])].append(node)
        grouped = []
        for node in members.pop(None, []):
            variants = [each for name in _texts(node, *GROUP_IDS) for each in members.pop(name, [])]
            grouped.append({"hasvariant": variants} | node)
        for variants in members.values():
            parent = first(self._nodes(variants[0], "isvariantof")) or {}
            has_parent = len(variants) > 1 and "name" in parent
            grouped += [parent | {"hasvariant": variants}] if has_parent else variants
        return grouped

    def _read_product(self, node: Node) -> ProductData:
        product = self._read_offered(node)
        members = [self._read_offered(each) for each in self._nodes(node, "hasvariant")]
        if not members:
            return product
        merged = merge_variants([*members, replace(product, sku=None, gtin=None)])
        return replace(
            product,
            prices=merged.prices,
            currency=merged.currency,
            availability=merged.availability,
            sku=product.sku or merged.sku,
            gtin=product.gtin or merged.gtin,
            brand=product.brand or merged.brand,
            name=product.name or merged.name,
            is_range=merged.is_range,
            variants=tuple(members) if len(members) > 1 else product.variants,
        )

    def _read_offered(self, node: Node) -> ProductData:
        """Read a product and its offers. It counts as an offer too, since it may have a price."""
        nodes = list(islice(self._offers(node), MAX_VARIANTS))
        offers = [self._read_offer(each) for each in nodes]
        own = self._read_offer(node)
        offered = merge_variants([*offers, own])
        single = [offer for offer, each in zip(offers, nodes, strict=True) if "offers" not in each]
        has_variants = len(single) > 1
        brands = [*self._names(node, "brand"), *self._names(node, "manufacturer")]
        return replace(
            offered,
            name=first(map(values.clean_text, _texts(node, "name"))),
            sku=own.sku or offered.sku,
            internal_id=first(map(values.clean_sku, _texts(node, "productid", "productgroupid"))),
            gtin=own.gtin or offered.gtin,
            brand=first(map(values.clean_brand, brands)),
            url=first(_texts(node, "url")),
            identity=own.identity if has_variants else offered.identity,
            variants=tuple(single) if has_variants else (),
        )

    def _offers(self, product: Node) -> Iterator[Node]:
        for offer in self._nodes(product, "offers", "offer", "offerdetails"):
            yield offer
            yield from self._nodes(offer, "offers")

    def _read_offer(self, offer: Node) -> ProductData:
        parts = [offer, *filter(_is_charged, self._nodes(offer, "pricespecification"))]
        currencies = (text for part in parts for text in _texts(part, "pricecurrency"))
        currency = first(map(currency_of, currencies))
        described = [offer, *self._nodes(offer, "itemoffered")[:1]]
        return ProductData(
            prices=tuple(price for part in parts for price in _prices(part, currency)),
            currency=currency,
            availability=first(map(values.clean_availability, _texts(offer, "availability"))),
            sku=first(map(_sku, described)),
            gtin=first(map(_gtin, described)),
            is_range="lowprice" in offer,
            identity=reduce(or_, map(self._identity, described)),
        )

    def _identity(self, node: Node) -> Identity:
        properties = self._nodes(node, "additionalproperty")[:10]
        options = [name for key in OPTIONS for name in self._names(node, key)]
        options += [value for each in properties for value in _texts(each, "value")]
        return identity_of(
            ids=_texts(node, "sku", "productid", *GTINS),
            options=options or options_in(first(_texts(node, "name")) or ""),
            urls=_texts(node, "url", "@id"),
        )

    def _names(self, node: Node, key: str) -> list[str]:
        named = [name for each in self._nodes(node, key) for name in _texts(each, "name")]
        return named or _texts(node, key)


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
