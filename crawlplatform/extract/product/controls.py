"""Reads the attributes of a form's controls."""

import re

from crawlplatform.extract.product.layout import MAX_ATTRIBUTES, Box

QUANTITY = re.compile(r"qty|quantit|menge|cantidad|aantal", re.IGNORECASE)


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


def is_quantity_field(box: Box) -> bool:
    is_field = box.tag in ("input", "select") and type_of(box) in ("", "text", "number", "tel")
    return is_field and bool(QUANTITY.search(f"{name_of(box)} {box.hints}"))
