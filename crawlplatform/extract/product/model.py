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
class ProductData:
    """What one source says of one product. It has several prices if it has several offers."""

    name: str | None = None
    prices: tuple[Money, ...] = ()
    currency: str | None = None
    availability: Availability | None = None
    sku: str | None = None
    gtin: str | None = None
    brand: str | None = None
    url: str | None = None
    is_range: bool = False  # its price is the lowest of several

    @property
    def has_details(self) -> bool:
        """False for a category or a shop that is marked up as a product to get rating stars."""
        return bool(self.prices or self.availability or self.sku or self.gtin)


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
