"""The practice shop's products, and their prices and stock at each minute."""

import random
from dataclasses import dataclass
from decimal import Decimal
from itertools import product

GOODS = {
    "kitchen": {"Kettle": 40, "Toaster": 35, "Saucepan": 28, "Espresso Machine": 1150},
    "garden": {"Spade": 22, "Watering Can": 14, "Lantern": 31, "Bench": 180},
    "office": {"Lamp": 45, "Stapler": 9, "Desk": 320, "Chair": 210},
}
STYLES = ("Classic", "Compact", "Copper", "Crème", "Nordic", "Steel & Oak")


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    category: str
    list_price: Decimal

    def price(self, minute: int) -> Decimal:
        """A product is on offer in about one minute out of four."""
        discount = random.Random(f"price {self.sku} {minute}").choice([0] * 9 + [5, 10, 25])
        return round(self.list_price * (100 - discount) / 100, 2)

    def in_stock(self, minute: int) -> bool:
        return random.Random(f"stock {self.sku} {minute // 5}").random() > 0.1


def _products() -> list[Product]:
    goods = [(category, *good) for category, kinds in GOODS.items() for good in kinds.items()]
    return [
        Product(f"P{number:04}", f"{style} {kind}", category, base + number % 7 - Decimal("0.01"))
        for number, ((category, kind, base), style) in enumerate(product(goods, STYLES), 1)
    ]


PRODUCTS = _products()


def search(query: str) -> list[Product]:
    words = query.casefold().split()
    return [each for each in PRODUCTS if words and all(w in each.name.casefold() for w in words)]


def adverts(query: str, page: int, minute: int) -> list[Product]:
    """Return the two sponsored products at the top of a page of search results."""
    return random.Random(f"adverts {query} {page} {minute}").sample(PRODUCTS, 2)
