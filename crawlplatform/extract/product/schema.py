"""Finds schema.org products in JSON-LD or microdata, and reads their fields."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from crawlplatform.extract.product import values
from crawlplatform.extract.product.model import Availability, Claim, Money
from crawlplatform.extract.product.money import currency_of, stated_money
from crawlplatform.extract.product.values import agreed, first

Node = dict[str, Any]

MOST_VALUES = 50_000
LONGEST_LIST = 500
MOST_PRODUCTS = 100
MOST_OFFERS = 100  # of one product, and values of one property
PRODUCTS = {"product", "productgroup", "productmodel", "individualproduct", "someproducts"}
ALSO_SOLD = {"book", "car", "vehicle", "softwareapplication", "videogame"}  # if they have an offer
OFFERS = {"offer", "aggregateoffer"}
# Properties that may lead to the page's subject. Others lead to its reviews, or to other products.
TOWARDS_SUBJECT = ("@graph", "mainentity", "mainentityofpage", "maincontentofpage", "product")
GTINS = ("gtin", "gtin13", "gtin12", "gtin14", "gtin8", "ean", "isbn")
NOT_CHARGED = ("listprice", "strikethroughprice", "msrp", "srp", "installment")


class Graph:
    def __init__(self, roots: Iterable[object]) -> None:
        self._left = MOST_VALUES  # references can make a small graph a huge tree
        self._by_id: dict[str, Node] = {}
        self._tops = list(self._subjects(self._copy(list(roots))))
        self.kinds = {kind for node in self._tops for kind in _kinds(node)}

    def products(self) -> list[Claim]:
        nodes = [node for node in self._tops if _is_product(node)]
        claims = [self._claim(node) for node in nodes[:MOST_PRODUCTS]]
        offers = [node for node in self._tops if _kinds(node) & OFFERS][:MOST_PRODUCTS]
        for offer in offers:
            offered = self._nodes(offer, "itemoffered")
            claims += [self._claim(node | {"offers": [offer]}) for node in offered[:1]]
        return claims

    def loose_claim(self) -> Claim:
        """From offers and prices that the markup ties to no product."""
        offers = [node for node in self._tops if not _is_product(node) and "price" in node]
        inner = [each for node in self._tops if not _kinds(node) for each in node.get("offers", [])]
        skus = [sku for node in self._tops if not _kinds(node) for sku in node.get("sku", [])]
        return self._claim({"offers": offers + inner, "sku": skus})

    def _copy(self, roots: list[object]) -> list[Any]:
        """With keys in lower case, and every value a flat list of strings and nodes."""
        copied: list[Any] = []
        pending: deque[tuple[object, list[Any]]] = deque([(roots, copied)])
        for _ in range(MOST_VALUES):
            if not 0 < len(pending) <= MOST_VALUES:
                break
            value, into = pending.popleft()
            if isinstance(value, list):
                pending.extend((each, into) for each in value[:LONGEST_LIST])
            elif isinstance(value, dict):
                node: Node = {}
                into.append(node)
                pending.extend(
                    (each, node.setdefault(_term(key), [])) for key, each in value.items()
                )
                if isinstance(name := value.get("@id"), str) and value.keys() - {"@id", "@type"}:
                    self._by_id.setdefault(name, node)
            elif isinstance(value, str):
                into.append(value)
        return copied

    def _subjects(self, roots: list[Any]) -> Iterator[Node]:
        pending = deque(roots)
        while pending:
            if isinstance(node := pending.popleft(), dict):
                yield node
                keys = (*TOWARDS_SUBJECT, "offers") if not _is_product(node) else ("@graph",)
                pending.extend(each for key in keys for each in node.get(key, []))

    def _nodes(self, node: Node, *keys: str) -> list[Node]:
        found = [each for key in keys for each in node.get(key, [])[:MOST_OFFERS]]
        found = found[: max(self._left, 0)]
        self._left -= len(found)
        return [self._resolved(each) for each in found if isinstance(each, dict)]

    def _resolved(self, node: Node) -> Node:
        is_reference = node.keys() <= {"@id", "@type"}
        return self._by_id.get(first(_texts(node, "@id")) or "", node) if is_reference else node

    def _claim(self, node: Node) -> Claim:
        variants = self._nodes(node, "hasvariant")
        offers = list(islice(self._offers([node, *variants]), MOST_OFFERS))
        offered = merged([_offer(each, self._nodes(each, "pricespecification")) for each in offers])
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


def merged(variants: list[Claim]) -> Claim:
    """One product from its offers or variants. It is in stock if any of them is."""
    ordered = sorted(variants, key=lambda each: each.availability == Availability.OUT_OF_STOCK)
    return Claim(
        name=first(each.name for each in variants),
        prices=tuple(dict.fromkeys(price for each in ordered for price in each.prices))[
            :MOST_OFFERS
        ],
        currency=first(each.currency for each in ordered),
        availability=first(each.availability for each in ordered),
        sku=agreed(each.sku for each in variants),
        gtin=agreed(each.gtin for each in variants),
        brand=first(each.brand for each in variants),
        url=first(each.url for each in variants),
        is_range=any(each.is_range for each in variants),
    )


def _offer(offer: Node, specifications: list[Node]) -> Claim:
    parts = [offer, *filter(_is_charged, specifications)]
    currency = first(currency_of(text) for part in parts for text in _texts(part, "pricecurrency"))
    return Claim(
        prices=tuple(price for part in parts for price in _prices(part, currency)),
        currency=currency,
        availability=first(map(values.clean_availability, _texts(offer, "availability"))),
        sku=_sku(offer),
        gtin=_gtin(offer),
        is_range="lowprice" in offer,
    )


def _prices(node: Node, currency: str | None) -> Iterator[Money]:
    texts = _texts(node, "price", "lowprice")[:5]
    return filter(None, (stated_money(text, currency) for text in texts))


def _is_charged(specification: Node) -> bool:
    kinds = map(_term, _texts(specification, "pricetype"))
    is_delivery = "deliverychargespecification" in _kinds(specification)
    return not is_delivery and not any(kind in NOT_CHARGED for kind in kinds)


def _sku(node: Node) -> str | None:
    return first(map(values.clean_sku, _texts(node, "sku")))


def _gtin(node: Node) -> str | None:
    return first(map(values.clean_gtin, _texts(node, *GTINS)))


def _is_product(node: Node) -> bool:
    kinds = _kinds(node)
    return bool(kinds & PRODUCTS or (kinds & ALSO_SOLD and "offers" in node))


def _kinds(node: Node) -> set[str]:
    return set(map(_term, _texts(node, "@type")))


def _texts(node: Node, *keys: str) -> list[str]:
    """A value may be wrapped, to give it a language."""
    found = (each for key in keys for each in node.get(key, [])[:10])
    plain = (first(each.get("@value", [])) if isinstance(each, dict) else each for each in found)
    return [each for each in plain if isinstance(each, str)]


def _term(name: str) -> str:
    """Without its vocabulary, as in http://schema.org/Product or schema:name."""
    return name[-100:].strip().rstrip("/").rpartition("/")[2].rpartition(":")[2].lower()
