"""What the sources say, and the answer that is drawn from them."""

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
class Claim:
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
    def is_concrete(self) -> bool:
        """Shops also mark up a category, or themselves, as a product, to get rating stars."""
        return bool(self.prices or self.availability or self.sku or self.gtin)


@dataclass(frozen=True)
class Product:
    """Plain strings, because any exporter must be able to write them."""

    name: str | None = None
    price: str | None = None
    currency: str | None = None
    availability: str | None = None
    sku: str | None = None
    gtin: str | None = None
    brand: str | None = None
