"""Collects a page's machine-readable product data, and picks the main product from it."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import urljoin, urlsplit

from lxml.html import HtmlElement

from crawlplatform.extract.product.identity import identity_of, variant_parameters
from crawlplatform.extract.product.jsonld import read_jsonld
from crawlplatform.extract.product.merging import group_variants
from crawlplatform.extract.product.microdata import read_microdata
from crawlplatform.extract.product.model import ProductData
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.schema import Graph
from crawlplatform.extract.product.values import overlap, similarity
from crawlplatform.extract.product.view import VisiblePage

MIN_OVERLAP = 0.6
CLOSE_MATCH = 0.8
MAX_CARDS = 200
OTHER_TYPES = {
    *("article", "newsarticle", "blogposting", "blog", "recipe"),
    *("collectionpage", "searchresultspage", "product.group"),
}


@dataclass(frozen=True)
class Metadata:
    products: list[ProductData]  # from JSON-LD, then from microdata
    loose: ProductData  # microdata offers that belong to no product
    tags: ProductData  # from OpenGraph
    is_product_type: bool
    is_other_type: bool  # the page declares itself an article or a listing

    @classmethod
    def read(cls, page: HtmlElement, tags: OpenGraph, view: VisiblePage) -> Self:
        graphs = jsonld, microdata = Graph(read_jsonld(page)), Graph(read_microdata(view))
        is_other_type = bool(OTHER_TYPES & {*jsonld.types, *microdata.types, tags.kind})
        found = (_main_product(each.products(), view, strict=is_other_type) for each in graphs)
        products = list(filter(None, found))
        loose = ProductData() if any(each.prices for each in products) else microdata.loose_offers()
        return cls(products, loose, tags.product_data(), tags.is_product_type, is_other_type)

    @property
    def sources(self) -> list[ProductData]:
        """All the product data, with the most trusted source first."""
        return [*self.products, self.loose, self.tags]


def _main_product(
    products: list[ProductData], view: VisiblePage, *, strict: bool
) -> ProductData | None:
    """With ``strict``, the product's name or URL must match the page's."""
    on_path = [each for each in products if _is_variant_at(each, view.url)]
    are_variants = len(on_path) > 1
    if named := _named_by_page(products, view):
        at_url = [each for each in named if _has_url(each, view.url)]
        if are_variants and not set(named).isdisjoint(on_path):
            return group_variants(on_path)
        return group_variants(at_url or named)
    if len(at_url := [each for each in products if _has_url(each, view.url)]) == 1:
        return at_url[0]
    if are_variants and not strict:
        return group_variants(on_path)
    if strict or len({each.name for each in products}) != 1:
        return None
    only = group_variants(products)
    return None if _is_advertised(only, view) else only


def _named_by_page(products: list[ProductData], view: VisiblePage) -> list[ProductData]:
    """Return the product that the heading or a title names, with its variants of that name."""
    scores = {each: score for each in products if (score := _name_match(each.name or "", view))}
    if not scores:
        return []
    best = max(scores, key=lambda each: (each.has_details, _has_url(each, view.url), scores[each]))
    is_weak_match = scores[best] < CLOSE_MATCH and not view.buy_buttons
    if is_weak_match and (len({each.name for each in products}) > 1 or _has_card(best, view)):
        return []  # such as the product "Oak chair" in the category "Oak chair sale"
    return [each for each in scores if each.name == best.name and each.has_details] or [best]


def _name_match(name: str, view: VisiblePage) -> float:
    """Score the name against the heading and titles. It is 0 unless one has most of the name."""
    titles = [view.name or "", *view.titles]
    matching = (title for title in titles if overlap(name, title) >= MIN_OVERLAP)
    return max((similarity(name, title) for title in matching), default=0.0)


def _is_advertised(product: ProductData, view: VisiblePage) -> bool:
    """Whether this page is about something else, and only links to the product's page."""
    path, _ = _location(view.url, "")
    if product.url and view.name and _location(view.url, product.url)[0] != path:
        return overlap(view.name, product.name or "") < MIN_OVERLAP or not view.buy_buttons
    return _has_card(product, view)


def _has_card(product: ProductData, view: VisiblePage) -> bool:
    texts = map(view.layout.text_of, view.regions.listing_cards[:MAX_CARDS])
    return any(overlap(product.name or "", text) == 1 for text in texts)


def _is_variant_at(product: ProductData, url: str) -> bool:
    """Whether the product's own URL is the page's with a parameter such as ?variant=22."""
    page = identity_of(urls=[_location(url, "")[0]])
    return bool(variant_parameters(product.identity) and page.ids & product.identity.ids)


def _has_url(product: ProductData, url: str) -> bool:
    return product.url is not None and _location(url, product.url) == _location(url, "")


def _location(base: str, reference: str) -> tuple[str, str]:
    """The host is ignored, because a shop may have several host names."""
    try:
        parts = urlsplit(urljoin(base, reference[:2048]))
    except ValueError:
        return reference, ""
    return parts.path.rstrip("/"), parts.query
