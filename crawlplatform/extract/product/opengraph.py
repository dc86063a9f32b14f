"""Reads OpenGraph's tags, with the product tags that Facebook added to them."""

from itertools import islice

from lxml.html import HtmlElement

from crawlplatform.extract.product import values
from crawlplatform.extract.product.currencies import currency_of
from crawlplatform.extract.product.model import ProductData
from crawlplatform.extract.product.money import parse_metadata_price
from crawlplatform.extract.product.values import first

MAX_TAGS = 2000


class OpenGraph:
    def __init__(self, page: HtmlElement) -> None:
        self._tags: dict[str, str] = {}
        for tag in islice(page.iter("meta"), MAX_TAGS):
            name = (tag.get("property") or tag.get("name") or "").strip().lower()
            if name.startswith(("og:", "product:")) and (content := tag.get("content", "").strip()):
                self._tags.setdefault(name.removeprefix("og:").removeprefix("product:"), content)
        self.title = values.clean_text(self._tag("title"))
        self.kind = self._tag("type").lower().removeprefix("og:")

    @property
    def is_product_type(self) -> bool:
        """The type product.group does not count, since Shopify uses it for collections."""
        return self.kind.rpartition(":")[2] in ("product", "product.item", "item")

    def product_data(self) -> ProductData:
        """The name is left out: the title often includes the shop's, so the heading is better."""
        currency = currency_of(self._tag("price:currency", "sale_price:currency"))
        amounts = map(self._tag, ("sale_price:amount", "price:amount", "price"))
        prices = (parse_metadata_price(amount, currency) for amount in amounts)
        return ProductData(
            prices=tuple(filter(None, prices)),
            currency=currency,
            availability=values.clean_availability(self._tag("availability")),
            sku=values.clean_sku(self._tag("sku")),
            internal_id=values.clean_sku(self._tag("retailer_item_id")),
            gtin=values.clean_gtin(self._tag("gtin", "ean", "upc", "isbn")),
            brand=values.clean_brand(self._tag("brand")),
        )

    def _tag(self, *names: str) -> str:
        return first(map(self._tags.get, names)) or ""
