"""Everything that the visible page says of its product."""

from dataclasses import dataclass
from typing import Self

from crawlplatform.extract.product.model import Identity, ProductData
from crawlplatform.extract.product.shown_brand import shown_brand
from crawlplatform.extract.product.shown_codes import ShownCodes, read_codes, shown_gtin
from crawlplatform.extract.product.shown_price import ShownPrices, read_prices
from crawlplatform.extract.product.shown_stock import ShownStock, read_stock
from crawlplatform.extract.product.values import first
from crawlplatform.extract.product.view import VisiblePage


@dataclass(frozen=True)
class Shown:
    prices: ShownPrices
    stock: ShownStock
    codes: ShownCodes
    gtin: str | None
    brand: str | None

    @classmethod
    def read(cls, view: VisiblePage) -> Self:
        prices, stock, codes = read_prices(view), read_stock(view), read_codes(view)
        return cls(prices, stock, codes, shown_gtin(view), shown_brand(view))

    @property
    def sku(self) -> str | None:
        return first([*self.codes.labelled, *self.codes.marked])

    def product_data(self, selected: Identity, canonical_url: str) -> ProductData:
        """Describe the variant that the page shows, given what its form has selected."""
        prices = (self.prices.best.money,) if self.prices.best else ()
        return ProductData(
            prices=prices, sku=self.sku, gtin=self.gtin, url=canonical_url, identity=selected
        )

    def without_variant(self) -> "Shown":
        """Keep only what all variants share."""
        prices = ShownPrices([], None, set(), self.prices.currency)
        return Shown(prices, ShownStock(), ShownCodes(), None, self.brand)
