"""Reads the form that buys the product: its hidden fields, its URL and its attributes."""

import re
from dataclasses import replace
from functools import cached_property
from itertools import chain

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.controls import data_of, name_of, type_of, value_of
from crawlplatform.extract.product.identity import (
    ID_NAME,
    VARIANT_NAME,
    identity_of_parameter,
)
from crawlplatform.extract.product.layout import Box
from crawlplatform.extract.product.model import Identity, ProductData
from crawlplatform.extract.product.records import Record, read_product
from crawlplatform.extract.product.values import first
from crawlplatform.extract.product.view import VisiblePage

MAX_FIELDS = 300
MAX_FORM_DEPTH = 12
PRODUCT_FIELD = re.compile(
    r"(id_?)?(prod|products?|item|article|artikel|goods|p)[_-]?(id|no|nr|code|number)?|id|sku"
    r"|add-to-cart",
    re.IGNORECASE,
)
NOT_AN_ID = re.compile(r"categ|cat_?id|price|amount|name|title|store|shop|url|slug|handle", re.I)


class BuyForm:
    """The fields need not be inside a form element, since a script may submit them."""

    def __init__(self, view: VisiblePage) -> None:
        self._view = view
        self._button = min(view.buy_buttons, key=lambda box: view.distance(box.start), default=None)
        self._boxes = [box for box in view.layout.boxes if view.regions.is_main(box)]

    @cached_property
    def identity(self) -> Identity:
        """The ids in the hidden fields, one of which may be the selected variant's."""
        fields = ((name_of(box), value_of(box)) for box in self._hidden_fields)
        named = (each for each in fields if VARIANT_NAME.search(each[0]) or ID_NAME.search(each[0]))
        return Identity(frozenset().union(*(identity_of_parameter(*each).ids for each in named)))

    @cached_property
    def product_ids(self) -> list[str]:
        """The values of the fields that name the product, nearest to the heading first."""
        fields = (box for box in self._boxes if box.tag in ("input", "button"))
        named = [box for box in fields if PRODUCT_FIELD.fullmatch(name_of(box))][:MAX_FIELDS]
        named.sort(key=lambda box: self._view.distance(box.start))
        return [box.element.get("value", "").strip() for box in named if type_of(box) != "radio"]

    def submitted_values(self) -> list[str]:
        """Return what the buy button sends: its form's hidden values, and the parts of its URL."""
        if not self._button:
            return []
        form = _form_of(self._button)
        action = form.element.get("action", "") if form else ""
        urls = (action[:300], self._button.element.get("href", "")[:300])
        # A form that posts to the page's own URL shares every number with it.
        parts = (re.split(r"[/?&=]", url) for url in urls if words.BUY_ACTION.search(url))
        fields = (
            value for name, value in self._fields_in(form).items() if not NOT_AN_ID.search(name)
        )
        return [*fields, *chain.from_iterable(parts)]

    def product_data(self) -> ProductData:
        """Read the hidden fields and data attributes that go with the buy button."""
        if not self._button:
            return ProductData()
        form = _form_of(self._button)
        fields = self._fields_in(form)
        if "business" in fields or "cmd" in fields:  # PayPal's buttons call the price "amount"
            fields["price"] = fields.get("amount", "")
        # The product's panel, which holds the button or the heading, often has attributes too.
        starts = filter(None, [self._view.heading, self._button])
        boxes = [box for start in starts for box in reversed([*start.ancestry(MAX_FORM_DEPTH)])]
        attributes = {name: value for box in boxes for name, value in data_of(box).items()}
        product = read_product(Record(attributes | fields))
        return replace(product, name=None, internal_id=None, identity=Identity())

    def _fields_in(self, form: Box | None) -> dict[str, str]:
        """A button outside any form goes with the fields that are outside any form."""
        inside = (box for box in self._hidden_fields if _form_of(box) is form)
        return {name_of(box): value_of(box) for box in inside}

    @cached_property
    def _hidden_fields(self) -> list[Box]:
        return [box for box in self._boxes if type_of(box) == "hidden"][:MAX_FIELDS]


def _form_of(control: Box) -> Box | None:
    return first(box for box in control.ancestry(MAX_FORM_DEPTH) if box.tag == "form")
