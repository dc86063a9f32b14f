"""A practice shop: categories, paging, search with sponsored results, and changing prices.

Run it alone with `python -m demo.shop`. Real shops change their markup without warning. Here,
/staff/new-look renames one class, /staff/redesign rebuilds the products' cards, and /staff/old-look
undoes both. Search results keep the old look, so that only one of the demo's schedules breaks.
Its rivals sell the same products at other prices.
/staff/discount?sku=P0003&percent=30 cuts a price at any of them.
"""

import re
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from html import escape
from urllib.parse import urlencode

from demo import catalogue
from demo.cards import LOOKS, OLD_LOOK, render_card
from demo.catalogue import GOODS, PRODUCTS, Product, rival_price
from demo.practice import HTML, PracticeSite, Reply, Request
from demo.trade import TradePages

PORT = 8801
RIVAL_PORTS = {"north": 8804, "south": 8805, "west": 8806}
PAGE_SIZE = 10

Card = Callable[[Product, bool], str]
"""Renders a product, given whether it is sponsored."""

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
        self.look = OLD_LOOK
        self.trade = TradePages()

    def respond(self, request: Request) -> Reply:
        return (
            self.trade.respond(request)
            if request.path.startswith("/trade")
            else super().respond(request)
        )

    def page(self, path: str, query: dict[str, str]) -> tuple[str, str] | None:
        if path.startswith("/staff/") and (look := path.removeprefix("/staff/")) in LOOKS:
            self.look = look
            return "text/plain", "Done.\n"
        if path == "/staff/discount":
            return "text/plain", self._discount(query.get("sku", ""), query.get("percent", ""))
        return self._page(path, query)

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

        def card(each: Product, sponsored: bool = False, look: str = self.look) -> str:
            return render_card(look, each, price_of(each), minute, sponsored=sponsored)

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
                return _listing(name.title(), found, query, minute, card)
            case ["search"]:
                words = query.get("q", "")
                found = catalogue.search(words)
                old_card = partial(card, look=OLD_LOOK)
                return _listing(f"Results for {words}", found, query, minute, old_card)
            case ["product", sku] if found := [each for each in PRODUCTS if each.sku == sku]:
                return HTML, _layout(found[0].name, card(found[0]))
            case ["basket"]:
                return HTML, _layout("Basket", "<p>robots.txt asks crawlers to stay out.</p>")
        return None


def _listing(
    title: str, products: Sequence[Product], query: dict[str, str], minute: int, card: Card
) -> tuple[str, str] | None:
    pages = max(1, -(-len(products) // PAGE_SIZE))
    if query.get("page", "1") not in map(str, range(1, pages + 1)):
        return None
    page = int(query.get("page", "1"))
    paid = catalogue.adverts(query["q"], page, minute) if "q" in query and products else []
    cards = [card(each, True) for each in paid]
    shown = products[(page - 1) * PAGE_SIZE :][:PAGE_SIZE]
    cards += [card(each, False) for each in shown]
    if page < pages:
        link = escape("?" + urlencode(query | {"page": page + 1}))
        cards.append(f'<p><a rel="next" href="{link}">Next page</a></p>')
    return HTML, _layout(title, "\n".join(cards))


def _layout(title: str, content: str) -> str:
    links = " ".join(f'<a href="/category/{name}">{name.title()}</a>' for name in GOODS)
    return LAYOUT.format(title=escape(title), categories=links, content=content)


if __name__ == "__main__":
    Shop().run("shop")
