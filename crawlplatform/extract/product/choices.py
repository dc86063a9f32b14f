"""Reads the options, radio buttons and swatches with which a page lets one choose a variant."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, reduce
from itertools import islice
from operator import or_

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.controls import data_of, name_of, type_of, value_of
from crawlplatform.extract.product.identity import (
    VARIANT_NAME,
    identity_of,
    identity_of_parameter,
    options_in,
)
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.merging import MAX_VARIANTS, group_variants
from crawlplatform.extract.product.model import Availability, Identity, Money, ProductData
from crawlplatform.extract.product.records import Record, read_product
from crawlplatform.extract.product.shown_price import ShownPrices
from crawlplatform.extract.product.values import first
from crawlplatform.extract.product.view import VisiblePage

MAX_SELECTIONS = 300
MAX_CHOICES = 3000  # options and radio buttons on the page
MAX_LISTS = 50
SWATCH_VALUES = ("data-variant-id", "data-variation-id", "data-sku", "data-value")
SELECTED_CLASS = re.compile(r"(?<!not )\b(selected|active|checked)\b")


class Choices:
    def __init__(self, view: VisiblePage, prices: ShownPrices) -> None:
        self._view = view
        self._prices = prices
        self._amounts = sorted(prices.ranked, key=lambda amount: amount.start)
        self._boxes = [box for box in view.layout.boxes if view.regions.is_main(box)]

    @cached_property
    def selected(self) -> Identity:
        """What the selected options, the checked buttons and the marked swatches identify."""
        return reduce(or_, islice(self._selections(), MAX_SELECTIONS), Identity())

    @cached_property
    def first_options(self) -> Identity:
        """What a browser selects in the lists in which the page has selected nothing."""
        unmarked = (each for each in self._choices.items() if not any(map(_is_marked, each[1])))
        firsts = ((name, next(filter(_is_enabled_option, boxes), None)) for name, boxes in unmarked)
        identities = (self._identity(name, box) for name, box in firsts if box)
        return reduce(or_, identities, Identity())

    def variant_lists(self, stated: set[Decimal]) -> Iterator[ProductData]:
        """Yield the choices that have their own price or stock, but not extras such as a warranty.

        A list of variants has a name that says so, codes, or a price that the product is sold at.
        """
        best = self._prices.best
        is_in_choice = best and best.box.is_in("option", "label")
        known = stated | ({best.money.amount} if best and not is_in_choice else set())
        for name, choices in self._choices.items():
            variants = [self._variant(name, box) for box in choices[:MAX_VARIANTS] if value_of(box)]
            variants = _with_stock(variants)
            has_codes = sum(bool(each.sku) for each in variants) > 1
            has_known_price = any(each.amounts & known for each in variants)
            is_variants = name == "id" or VARIANT_NAME.search(name) or has_codes or has_known_price
            if len(variants) > 1 and is_variants and any(each.has_details for each in variants):
                yield group_variants(variants)

    @cached_property
    def _choices(self) -> dict[str, list[Box]]:
        """The options and radio buttons, by the name of their field."""
        found = defaultdict(list)
        boxes = (box for box in self._boxes if box.tag == "option" or type_of(box) == "radio")
        for box in islice(boxes, MAX_CHOICES):
            field = first(each for each in box.ancestry(3) if each.tag == "select") or box
            found[name_of(field)].append(box)
        return dict(islice(found.items(), MAX_LISTS))

    @cached_property
    def _labels(self) -> dict[str, Box]:
        return {box.element.get("for"): box for box in self._boxes if box.tag == "label"}

    def _selections(self) -> Iterator[Identity]:
        for name, choices in self._choices.items():
            if chosen := next(filter(_is_marked, reversed(choices)), None):
                yield self._identity(name, chosen)
        for box in filter(_is_selected_swatch, self._boxes):
            for name in SWATCH_VALUES:
                yield identity_of_parameter(name, box.element.get(name, ""))

    def _identity(self, name: str, choice: Box) -> Identity:
        identity = identity_of_parameter(name, value_of(choice))
        if identity == Identity():  # such as the quantity
            return identity
        options = options_in(self._view.layout.text_of(self._caption(choice)))
        return identity | identity_of(ids=map(choice.element.get, SWATCH_VALUES), options=options)

    def _caption(self, choice: Box) -> Box:
        around = first(box for box in choice.ancestry(3) if box.tag in ("option", "label"))
        return around or self._labels.get(choice.element.get("id", ""), choice)

    def _variant(self, name: str, choice: Box) -> ProductData:
        caption = self._caption(choice)
        text = self._view.layout.text_of(caption)
        data = read_product(Record(data_of(choice)))
        is_surcharge = "+" in text
        is_gone = words.OUT_OF_STOCK.search(text)
        return ProductData(
            prices=() if is_surcharge else data.prices or self._prices_in(caption),
            availability=Availability.OUT_OF_STOCK if is_gone else data.availability,
            sku=data.sku,
            gtin=data.gtin,
            identity=self._identity(name, choice) | data.identity,
        )

    def _prices_in(self, box: Box) -> tuple[Money, ...]:
        index = bisect_left(self._amounts, box.start, key=lambda amount: amount.start)
        return tuple(each.money for each in self._amounts[index : index + 1] if each.end <= box.end)


def _with_stock(variants: list[ProductData]) -> list[ProductData]:
    """If a list marks some choices as sold out, then the others are in stock."""
    if not any(each.availability == Availability.OUT_OF_STOCK for each in variants):
        return variants
    return [replace(v, availability=v.availability or Availability.IN_STOCK) for v in variants]


def _is_marked(choice: Box) -> bool:
    return _has(choice, "selected") or _has(choice, "checked")


def _is_enabled_option(choice: Box) -> bool:
    return choice.tag == "option" and not _has(choice, "disabled")


def _is_selected_swatch(box: Box) -> bool:
    is_marked = "true" in map(box.element.get, ("aria-checked", "aria-pressed", "aria-selected"))
    is_selected = is_marked or SELECTED_CLASS.search(box.hints)
    return bool(is_selected) and any(map(box.element.get, SWATCH_VALUES))


def _has(box: Box, attribute: str) -> bool:
    return box.element.get(attribute) is not None
