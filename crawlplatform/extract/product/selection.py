"""Finds the variant that the URL or the page selects, and sets aside the data of the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Self

from crawlplatform.extract.product.identity import identity_of, ids_in_path, variant_parameters
from crawlplatform.extract.product.merging import merge_variants
from crawlplatform.extract.product.model import Availability, Identity, ProductData
from crawlplatform.extract.product.values import first, only_value, overlap

Variants = Sequence[ProductData]

MIN_NAME_OVERLAP = 0.6


@dataclass(frozen=True)
class Selection:
    """The selected variant and the others. Both are empty if nothing selects a variant."""

    chosen: Variants = ()  # the selected variant, as each source describes it
    others: Variants = ()

    @classmethod
    def find(cls, sources: Variants, url: str, page: ProductData, first_options: Identity) -> Self:
        """Ask the URL, the form, the data's own marks, the shown code, and the canonical URL."""
        in_url = identity_of(urls=[url]) | Identity(ids_in_path(url))
        listed = [source.variants for source in sources if source.variants]
        marked = first(each.identity for variants in listed for each in variants if each.is_default)
        evidence = [in_url, page.identity, marked or Identity(), identity_of(ids=[page.sku])]
        evidence.append(identity_of(urls=[page.url or url]))
        selection = cls._narrowed(listed, evidence)
        # A list's first option is selected only by chance, so it must agree with the page.
        by_order = cls._narrowed(listed, [*evidence, first_options])
        is_gone = any(each.availability == Availability.OUT_OF_STOCK for each in by_order.chosen)
        if by_order.is_shown(page) and not is_gone:
            selection = by_order
        return selection if selection.chosen else cls._from_url(sources, in_url, page.identity)

    @classmethod
    def _narrowed(cls, listed: Sequence[Variants], evidence: list[Identity]) -> Self:
        """Narrow each source's list of variants by the evidence, in its order.

        Each source lists the variants in its own terms, so one's choice narrows the others.
        """
        remaining = listed
        for identity in evidence:
            remaining = [_best_matches(variants, identity) for variants in remaining]
            if decided := [variants[0] for variants in remaining if len(variants) == 1]:
                known = merge_variants(decided).identity
                remaining = [_best_matches(variants, known) for variants in remaining]
                break
        pairs = zip(remaining, listed, strict=True)
        narrowed = [(kept, variants) for kept, variants in pairs if len(kept) < len(variants)]
        chosen = {each for kept, _ in narrowed for each in kept}
        return cls(
            [_as_one(kept) for kept, _ in narrowed],
            [each for _, variants in narrowed for each in variants if each not in chosen],
        )

    @classmethod
    def _from_url(cls, sources: Variants, in_url: Identity, form: Identity) -> Self:
        """Select the URL's variant, and set aside the sources that describe another one.

        Metadata may have only the first variant, on a page that shows the one in the URL.
        """
        wanted = variant_parameters(in_url)
        others = [each for each in sources if any(_other_ids(each, wanted, form))]
        return cls([ProductData(identity=in_url)], others) if others else cls()

    def variant(self, name: str | None) -> list[ProductData]:
        """Return the chosen variant's descriptions, given the name of the whole product."""
        return [replace(each, name=_full_name(each, name)) for each in self.chosen]

    def without_others(self, sources: Variants) -> list[ProductData]:
        """Remove from the sources whatever may describe another variant."""
        return list(map(self._without_others, sources) if self.chosen else sources)

    def is_shown(self, page: ProductData) -> bool:
        """False if the HTML shows another variant, and leaves the selected one to a script."""
        is_other = self._is_named(page, self.others, self.chosen)
        return not (is_other or (self._amounts and self._has_other_price(page)))

    def _without_others(self, source: ProductData) -> ProductData:
        shared = ProductData(name=source.name, currency=source.currency, brand=source.brand)
        if source in self.others or self._is_named(source, self.others, self.chosen):
            return shared
        if not source.variants:
            is_chosen = self._is_named(source, self.chosen, self.others)
            return source if is_chosen or not self._has_other_price(source) else shared
        # A field of the whole product is of no use if its variants have values of their own.
        has_prices = any(each.prices for each in source.variants)
        stock_differs = len({each.availability for each in source.variants}) > 1
        return replace(
            source,
            prices=() if has_prices else source.prices,
            availability=None if stock_differs else source.availability,
            gtin=None if any(each.gtin for each in source.variants) else source.gtin,
        )

    def _has_other_price(self, data: ProductData) -> bool:
        is_of_other = any(data.amounts & each.amounts for each in self.others)
        return is_of_other and not data.amounts & self._amounts

    @cached_property
    def _amounts(self) -> set[Decimal]:
        return {amount for each in self.chosen for amount in each.amounts}

    @staticmethod
    def _is_named(data: ProductData, these: Variants, those: Variants) -> bool:
        """Whether the data identifies one of these variants better than any of those."""
        identity = data.identity | identity_of(ids=[data.sku, data.internal_id, data.gtin])

        def best(variants: Variants) -> tuple[int, int]:
            return max((_match(each, identity)[:2] for each in variants), default=(0, 0))

        return best(these) > best(those)


def _best_matches(variants: Variants, evidence: Identity) -> Variants:
    matches = [_match(variant, evidence) for variant in variants]
    best = max(matches)
    if len({match[:2] for match in matches}) == 1:
        return variants
    return [variant for variant, match in zip(variants, matches, strict=True) if match == best]


def _match(variant: ProductData, evidence: Identity) -> tuple[int, int, bool]:
    """Score by ids, then options. The last part prefers "red, any size" to "blue, XL"."""
    ids, options = variant.identity.ids, variant.identity.options
    has_all = bool(options) and options <= evidence.options
    return len(ids & evidence.ids), len(options & evidence.options), has_all


def _as_one(variants: Variants) -> ProductData:
    """Merge the selected variants, since a colour without a size selects several.

    Some themes give the variant's id as its SKU, so such a SKU becomes the internal id.
    """
    merged = replace(merge_variants(variants), name=only_value(each.name for each in variants))
    if merged.sku and merged.sku == variant_parameters(merged.identity).get("variant"):
        return replace(merged, sku=None, internal_id=merged.sku)
    return merged


def _other_ids(source: ProductData, wanted: dict[str, str], form: Identity) -> Iterator[str]:
    """Yield the source's variant ids that are neither the URL's nor the buy form's.

    A shop that does not know the URL's variant shows its first, and puts that in the form.
    """
    for name, value in variant_parameters(source.identity).items():
        if wanted.get(name, value) != value and value not in form.ids:
            yield value


def _full_name(variant: ProductData, product_name: str | None) -> str | None:
    """A variant's name is the product's name only if it is more than "Red / XL"."""
    is_full = product_name and overlap(product_name, variant.name or "") >= MIN_NAME_OVERLAP
    return variant.name if is_full else None
