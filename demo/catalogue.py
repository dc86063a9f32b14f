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
BRANDS = ("Alder", "Birch", "Cedar", "Damson", "Elm")
SALE_MINUTES = 6


@dataclass(frozen=True)
class Product:
    sku: str
    name: str
    category: str
    brand: str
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
        Product(
            sku=f"P{number:04}",
            name=f"{style} {kind}",
            category=category,
            brand=BRANDS[number % len(BRANDS)],
            list_price=base + number % 7 - Decimal("0.01"),
        )
        for number, ((category, kind, base), style) in enumerate(product(goods, STYLES), 1)
    ]


PRODUCTS = _products()


def rival_price(product: Product, rival: str, minute: int) -> Decimal:
    """Return a product's price at another shop, where it moves a little every few minutes.

    Each minute, one more product goes on sale there, which takes over 15% off its price.
    """
    own = random.Random(f"{rival} {product.sku}")
    markup, period = own.uniform(0.92, 1.08), (minute + own.randrange(4)) // 4
    drift = random.Random(f"{rival} {product.sku} {period}").uniform(0.96, 1.04)
    order = random.Random(rival).sample(PRODUCTS, len(PRODUCTS))
    is_on_sale = (minute - order.index(product)) % len(order) < SALE_MINUTES
    return round(product.list_price * Decimal(markup * drift * (0.75 if is_on_sale else 1)), 2)


def search(query: str) -> list[Product]:
    words = query.casefold().split()
    return [each for each in PRODUCTS if words and all(w in each.name.casefold() for w in words)]


def adverts(query: str, page: int, minute: int) -> list[Product]:
    """Return the two sponsored products at the top of a page of search results."""
    return random.Random(f"adverts {query} {page} {minute}").sample(PRODUCTS, 2)
