"""The markup of a product in the practice shop, in each of the shop's looks."""

from decimal import Decimal
from html import escape

from demo.catalogue import Product

OLD_LOOK = "old-look"
OLD_CARD = """<article class="product" data-sku="{sku}">
<h2><a href="/product/{sku}">{name}</a></h2> {badge}
<span class="brand">{brand}</span>
<span class="category">{category}</span> {former} <b class="price">${price:,}</b>
<span class="stock">{stock}</span>
</article>"""
REDESIGNED_CARD = """<div class="tile css-1x9f2k" data-sku="{sku}"><div class="tile-body">
<h3 class="tile-title"><a href="/product/{sku}">{name}</a></h3> {badge}
<p><span class="tile-department">{category}</span> by <span class="tile-maker">{brand}</span></p>
<p class="tile-offer">{former} <strong class="offer-now">${price:,}</strong>
<span class="availability">{stock}</span></p>
</div></div>"""
LOOKS = {
    OLD_LOOK: OLD_CARD,
    "new-look": OLD_CARD.replace('class="price"', 'class="amount"'),
    "redesign": REDESIGNED_CARD,
}


def render_card(
    look: str, product: Product, price: Decimal, minute: int, *, sponsored: bool
) -> str:
    is_reduced = price < product.list_price
    return LOOKS[look].format(
        sku=product.sku,
        name=escape(product.name),
        badge='<span class="sponsored">Sponsored</span>' if sponsored else "",
        brand=product.brand,
        category=product.category,
        former=f'<del class="was">${product.list_price:,}</del>' if is_reduced else "",
        price=price,
        stock="In stock" if product.in_stock(minute) else "Sold out",
    )
