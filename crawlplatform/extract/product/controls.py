"""Reads the attributes of a form's controls."""

import re

from crawlplatform.extract.product.layout import MAX_ATTRIBUTES, Box


def data_of(box: Box) -> dict[str, str]:
    attributes = box.element.items()[:MAX_ATTRIBUTES]
    data = ((name, value) for name, value in attributes if name.startswith("data-"))
    return {re.sub("^data-(variant-(?!id))?", "", name): value for name, value in data}


def name_of(box: Box) -> str:
    return str(box.element.get("name") or box.element.get("id", ""))[:100]


def value_of(box: Box) -> str:
    return str(box.element.get("value", box.element.text or "")).strip()


def type_of(box: Box) -> str:
    return str(box.element.get("type", "")).lower() if box.tag == "input" else ""
