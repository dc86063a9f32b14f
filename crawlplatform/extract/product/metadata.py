"""All that a page says to machines about its own product."""

from dataclasses import dataclass
from typing import Self

from lxml.html import HtmlElement

from crawlplatform.extract.product.jsonld import read_jsonld
from crawlplatform.extract.product.microdata import read_microdata
from crawlplatform.extract.product.model import Claim
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.schema import Graph
from crawlplatform.extract.product.subject import main_product
from crawlplatform.extract.product.view import View

OTHER_PAGES = {
    *("article", "newsarticle", "blogposting", "blog", "recipe"),
    *("collectionpage", "searchresultspage", "product.group"),
}


@dataclass(frozen=True)
class Metadata:
    products: list[Claim]  # from JSON-LD, then from microdata
    loose: Claim
    tags: Claim
    says_product: bool
    says_otherwise: bool

    @classmethod
    def read(cls, page: HtmlElement, tags: OpenGraph, view: View) -> Self:
        graphs = jsonld, microdata = Graph(read_jsonld(page)), Graph(read_microdata(view))
        otherwise = bool(OTHER_PAGES & {*jsonld.kinds, *microdata.kinds, tags.kind})
        found = (main_product(each.products(), view, doubtful=otherwise) for each in graphs)
        products = list(filter(None, found))
        loose = Claim() if any(each.prices for each in products) else microdata.loose_claim()
        return cls(products, loose, tags.claim(), tags.says_product, otherwise)

    @property
    def claims(self) -> list[Claim]:
        """The most trusted first."""
        return [*self.products, self.loose, self.tags]
