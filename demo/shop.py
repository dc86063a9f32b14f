"""A practice shop: categories, paging, search with sponsored results, and changing prices.

Run it alone with `python -m demo.shop`. Opening /staff/new-look changes its markup, as real shops
do without warning, and /staff/old-look changes it back. Its rivals sell the same products at
other prices. /staff/discount?sku=P0003&percent=30 cuts a price at any of them.
"""

import re
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from html import escape
from urllib.parse import urlencode

from demo import catalogue
from demo.catalogue import GOODS, PRODUCTS, Product, rival_price
from demo.practice import HTML, PracticeSite, Reply, Request
from demo.trade import TradePages

PORT = 8801
RIVAL_PORTS = {"north": 8804, "south": 8805, "west": 8806}
PAGE_SIZE = 10

PriceOf = Callable[[Product], Decimal]

LAYOUT = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title} | Practice Shop</title>
<style>body {{ font: 1rem system-ui; max-width: 40rem; margin: 2rem auto }}
h2 {{ margin-bottom: 0 }} .sponsored {{ color: #a60 }}</style>
<nav class="categories">{categories}</nav>
<form action="/search"><input name="q" aria-label="Search"> <button>Search</button></form>
<h1>{title}</h1>
{content}
<footer><a href="/">Home</a> <a href="/basket">Basket</a></footer></html>
"""


class Shop(PracticeSite):
    def __init__(
        self, port: int = PORT, clock: Callable[[], float] = time.time, rival: str = ""
    ) -> None:
        super().__init__(port)
        self.clock, self.rival = clock, rival
        self.discounts: dict[str, int] = {}
        self.has_new_look = False
        self.trade = TradePages()

    def respond(self, request: Request) -> Reply:
        return (
            self.trade.respond(request)
            if request.path.startswith("/trade")
            else super().respond(request)
        )

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        if path in ("/staff/new-look", "/staff/old-look"):
            self.has_new_look = path == "/staff/new-look"
            return "text/plain", "Done.\n"
        if path == "/staff/discount":
            return "text/plain", self._discount(query.get("sku", ""), query.get("percent", ""))
        found = self._page(path, query)
        if found and self.has_new_look:
            return found[0], found[1].replace('class="price"', 'class="amount"')
        return found

    def _discount(self, sku: str, percent: str) -> str:
        if not (any(each.sku == sku for each in PRODUCTS) and re.fullmatch("[0-9]{1,2}", percent)):
            return "Give a product and a discount from 0 to 99, as in ?sku=P0003&percent=30\n"
        self.discounts[sku] = int(percent)
        return "Done.\n"

    def _page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        minute = int(self.clock() // 60)

        def price_of(each: Product) -> Decimal:
            usual = rival_price(each, self.rival, minute) if self.rival else each.price(minute)
            return round(usual * (100 - self.discounts.get(each.sku, 0)) / 100, 2)

        match path.strip("/").split("/"):
            case [""]:
                return HTML, _layout("Welcome", "<p>Nothing here is for sale.</p>")
            case ["robots.txt"]:
                rules = "User-agent: *\nDisallow: /basket\n"
                return "text/plain", f"{rules}Sitemap: {self.url}/sitemap.xml\n"
            case ["sitemap.xml"]:
                urls = (f"<url><loc>{self.url}/product/{p.sku}</loc></url>" for p in PRODUCTS)
                return "application/xml", f"<urlset>{''.join(urls)}</urlset>"
            case ["category", name] if name in GOODS:
                found = [each for each in PRODUCTS if each.category == name]
                return _listing(name.title(), found, query, minute, price_of)
            case ["search"]:
                words = query.get("q", "")
                found = catalogue.search(words)
                return _listing(f"Results for {words}", found, query, minute, price_of)
            case ["product", sku] if found := [each for each in PRODUCTS if each.sku == sku]:
                return HTML, _layout(found[0].name, _card(found[0], minute, price_of))
            case ["basket"]:
                return HTML, _layout("Basket", "<p>robots.txt asks crawlers to stay out.</p>")
        return None


def _listing(
    title: str, products: Sequence[Product], query: dict[str, str], minute: int, price_of: PriceOf
) -> tuple[str, str] | None:
    pages = max(1, -(-len(products) // PAGE_SIZE))
    if query.get("page", "1") not in map(str, range(1, pages + 1)):
        return None
    page = int(query.get("page", "1"))
    paid = catalogue.adverts(query["q"], page, minute) if "q" in query and products else []
    cards = [_card(each, minute, price_of, sponsored=True) for each in paid]
    shown = products[(page - 1) * PAGE_SIZE :][:PAGE_SIZE]
    cards += [_card(each, minute, price_of) for each in shown]
    if page < pages:
        link = escape("?" + urlencode(query | {"page": page + 1}))
        cards.append(f'<p><a rel="next" href="{link}">Next page</a></p>')
    return HTML, _layout(title, "\n".join(cards))


def _card(product: Product, minute: int, price_of: PriceOf, *, sponsored: bool = False) -> str:
    price = price_of(product)
    old = f'<del class="was">${product.list_price:,}</del>' if price < product.list_price else ""
    badge = '<span class="sponsored">Sponsored</span>' if sponsored else ""
    return f"""<article class="product" data-sku="{product.sku}">
<h2><a href="/product/{product.sku}">{escape(product.name)}</a></h2> {badge}
<span class="brand">{product.brand}</span>
<span class="category">{product.category}</span> {old} <b class="price">${price:,}</b>
<span class="stock">{"In stock" if product.in_stock(minute) else "Sold out"}</span>
</article>"""


def _layout(title: str, content: str) -> str:
    links = " ".join(f'<a href="/category/{name}">{name.title()}</a>' for name in GOODS)
    return LAYOUT.format(title=escape(title), categories=links, content=content)


if __name__ == "__main__":
    Shop().run("shop")
