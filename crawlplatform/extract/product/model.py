"""The data that each source gives, and the product that is built from it."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum


class Availability(StrEnum):
    IN_STOCK = "InStock"
    OUT_OF_STOCK = "OutOfStock"


@dataclass(frozen=True)
class Money:
    amount: Decimal
    currency: str | None = None


@dataclass(frozen=True)
class Identity:
    """What tells a variant from the others, as a URL, a form or the variant's data gives it."""

    ids: frozenset[str] = frozenset()  # ids and codes, in lower case
    options: frozenset[str] = frozenset()  # such as "red" and "xl"

    def __or__(self, other: "Identity") -> "Identity":
        return Identity(self.ids | other.ids, self.options | other.options)


@dataclass(frozen=True, eq=False)
class ProductData:
    """What one source says of one product. It has several prices if it has several offers."""

    name: str | None = None
    prices: tuple[Money, ...] = ()
    currency: str | None = None
    availability: Availability | None = None
    sku: str | None = None
    internal_id: str | None = None  # the shop's key for the product, used if it has no SKU
    gtin: str | None = None
    brand: str | None = None
    url: str | None = None
    is_range: bool = False  # its price is the lowest of several
    identity: Identity = Identity()
    variants: tuple["ProductData", ...] = ()  # none, or at least two
    is_default: bool = False  # the source marks this variant as the selected one

    @property
    def has_code(self) -> bool:
        return bool(self.sku or self.internal_id or self.gtin)

    @property
    def has_details(self) -> bool:
        """False for a category or a shop that is marked up as a product to get rating stars."""
        return bool(self.prices or self.availability or self.has_code)

    @property
    def amounts(self) -> set[Decimal]:
        return {price.amount for price in self.prices}


@dataclass(frozen=True)
class ExtractedProduct:
    """The fields are plain strings, so that any feed exporter can write them."""

    name: str | None = None
    price: str | None = None
    currency: str | None = None
    availability: str | None = None
    sku: str | None = None
    gtin: str | None = None
    brand: str | None = None
