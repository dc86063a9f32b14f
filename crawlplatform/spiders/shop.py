"""Prices and search rankings from the practice shop. Copy this file to start on a real one."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode, urljoin

from parsel import Selector
from scrapy import Request, Spider
from scrapy.http import Response


@dataclass
class Product:
    sku: str
    name: str | None
    url: str
    category: str | None
    brand: str | None = field(default=None, kw_only=True)
    price: Decimal | None
    currency: str
    in_stock: bool | None


@dataclass
class SearchResult(Product):
    query: str
    sponsored: bool
    rank: int
    """Counted from 1 across all pages, for sponsored and organic results separately."""


class ShopSpider(Spider):
    """Every product in the catalogue or, with ``-a search=kettle``, the results of a search."""

    name = "shop"
    # The practice site can take a high rate. Only `scrapy crawl` uses this, not a cluster.
    custom_settings = {"CRAWL_DOMAINS": {"127.0.0.1": {"rate": "10/s"}}}

    def __init__(self, url: str = "http://127.0.0.1:8801", search: str = "", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url = url
        self.search = search

    async def start(self) -> AsyncIterator[Request]:
        if self.search:
            query = urlencode({"q": self.search})
            yield Request(urljoin(self.url, f"/search?{query}"), self.parse_results)
        else:
            yield Request(self.url, self.parse_home)

    def parse_home(self, response: Response) -> Iterator[Request]:
        for link in response.css("nav.categories a::attr(href)").getall():
            yield response.follow(link, self.parse_category)

    def parse_category(self, response: Response) -> Iterator[Product | Request]:
        for card in response.css("article.product"):
            yield Product(**_read_card(card, response))
        if next_page := response.css("a[rel=next]::attr(href)").get():
            yield response.follow(next_page, self.parse_category)

    def parse_results(
        self, response: Response, paid: int = 0, organic: int = 0
    ) -> Iterator[SearchResult | Request]:
        for card in response.css("article.product"):
            if sponsored := bool(card.css(".sponsored")):
                paid += 1
            else:
                organic += 1
            yield SearchResult(
                **_read_card(card, response),
                query=self.search,
                sponsored=sponsored,
                rank=paid if sponsored else organic,
            )
        if next_page := response.css("a[rel=next]::attr(href)").get():
            counts = {"paid": paid, "organic": organic}
            yield response.follow(next_page, self.parse_results, cb_kwargs=counts)


def _read_card(card: Selector, response: Response) -> dict[str, Any]:
    """A field that is not found stays empty, and does not raise.

    The job's checks then name the field, and the crawl still reaches every page for the archive.
    """
    price, stock = _text(card, ".price"), _text(card, ".stock")
    return {
        "sku": card.attrib["data-sku"],
        "name": _text(card, "h2 a"),
        "url": response.urljoin(card.css("h2 a").attrib["href"]),
        "category": _text(card, ".category"),
        "brand": _text(card, ".brand"),
        "price": Decimal(price.removeprefix("$").replace(",", "")) if price else None,
        "currency": "USD",
        "in_stock": stock == "In stock" if stock else None,
    }


def _text(card: Selector, selector: str) -> str | None:
    return card.css(selector).xpath("normalize-space()").get() or None
