"""Gathers what each part of a page says of its product, and of the variant that is selected."""

from dataclasses import dataclass
from typing import Self

from lxml.html import HtmlElement

from crawlplatform.extract.product.choices import Choices
from crawlplatform.extract.product.embedded import PageFacts, embedded_products
from crawlplatform.extract.product.forms import BuyForm
from crawlplatform.extract.product.identity import identity_of, ids_in_path
from crawlplatform.extract.product.metadata import Metadata
from crawlplatform.extract.product.model import Identity, ProductData
from crawlplatform.extract.product.opengraph import OpenGraph
from crawlplatform.extract.product.page_kind import is_about_one_product
from crawlplatform.extract.product.scripts import embedded_values
from crawlplatform.extract.product.selection import Selection
from crawlplatform.extract.product.shared_ids import id_shared_with_url
from crawlplatform.extract.product.shown import Shown
from crawlplatform.extract.product.values import clean_text, first
from crawlplatform.extract.product.view import VisiblePage


@dataclass(frozen=True)
class Sources:
    """No source has data of another variant than the selected one. The best sources come first."""

    variant: list[ProductData]  # empty if no variant is selected
    metadata: list[ProductData]
    shown: Shown
    embedded: list[ProductData]  # from scripts and from the buy form
    title: str | None
    shared_id: str | None

    @classmethod
    def read(cls, url: str, page: HtmlElement) -> Self | None:
        """Return None unless the page is about one product."""
        tags = OpenGraph(page)
        titles = filter(None, [tags.title, clean_text(page.findtext(".//title") or "")])
        view = VisiblePage(url, page, list(titles))
        metadata, shown = Metadata.read(page, tags, view), Shown.read(view)
        form, choices = BuyForm(view), Choices(view, shown.prices)
        selected = form.identity | choices.selected
        facts = _page_facts(view, metadata, shown, identity_of(ids=form.product_ids[:1]) | selected)
        embedded = embedded_products(embedded_values(page, view), facts)
        embedded.append(form.product_data())
        if not is_about_one_product(metadata, embedded, view, shown):
            return None

        stated = {amount for each in (*metadata.sources, *embedded) for amount in each.amounts}
        embedded += choices.variant_lists(stated)
        as_shown = shown.product_data(selected, view.urls[0])
        selection = Selection.find(
            [*metadata.sources, *embedded], url, as_shown, choices.first_options
        )
        return cls(
            variant=selection.variant(first(each.name for each in metadata.sources)),
            metadata=selection.without_others(metadata.sources),
            shown=shown if selection.is_shown(as_shown) else shown.without_variant(),
            embedded=selection.without_others(embedded),
            title=view.name or tags.title,
            shared_id=id_shared_with_url(page, view, [*form.product_ids, *form.submitted_values()]),
        )


def _page_facts(view: VisiblePage, metadata: Metadata, shown: Shown, form: Identity) -> PageFacts:
    sources = metadata.sources
    codes = [code for each in sources for code in (each.sku, each.internal_id)]
    known = identity_of(ids=[*codes, shown.sku], urls=view.urls)
    return PageFacts(
        names=list(filter(None, [view.name, *(each.name for each in sources), *view.title_parts])),
        ids=known.ids.union(form.ids, *map(ids_in_path, view.urls)),
        amounts={amount for each in sources for amount in each.amounts} | shown.prices.amounts,
        price=shown.prices.best.money.amount if shown.prices.best else None,
    )
