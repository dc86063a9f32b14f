"""Reads a product's brand from the text around its heading."""

import re
from itertools import chain

from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.values import clean_brand, first
from crawlplatform.extract.product.view import VisiblePage

BRAND = re.compile(rf"^{words.BRAND_LABEL} ?(?P<mark>[:\uff1a\n])\s*(?P<value>.+)", re.I | re.M)


def shown_brand(view: VisiblePage) -> str | None:
    labelled = (
        match["value"]
        for match in view.nearest(BRAND)
        if match["mark"] != "\n" or view.layout.box_at(match.start()).is_in("td", "th", "dt")
    )
    names = chain(labelled, map(view.layout.text_of, view.boxes_with_hint(words.BRAND_HINT)))
    return first(clean_brand(name) for name in names if ":" not in name and len(name.split()) <= 5)
