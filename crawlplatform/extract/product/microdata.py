"""Reads microdata and RDFa Lite into the same shape as JSON-LD."""

from typing import Any

from crawlplatform.extract.product.layout import MAX_LINE_LENGTH, Box
from crawlplatform.extract.product.shown_codes import code_in
from crawlplatform.extract.product.view import VisiblePage

Item = dict[str, Any]
URL_PROPERTIES = {"availability", "url"}
PRICES = {"price", "lowPrice"}
STRIKE_TAGS = {"del", "s", "strike"}


def read_microdata(view: VisiblePage) -> list[Item]:
    """The first item holds the properties outside any scope. Related products are skipped."""
    items: list[Item] = [{}]
    scopes: dict[Box | None, Item] = {None: items[0]}
    for box in view.layout.boxes:
        scopes[box] = outer = scopes[box.parent]
        if box in view.regions.related:
            continue
        names = _names(box)
        if (inner := _item(box)) is not None:
            scopes[box] = inner
            if "brand" in names:  # often a scope with no properties
                inner["@value"] = [_value(view, box, "brand")]
            if not names:
                items.append(inner)
        for name in names:
            outer.setdefault(name, []).append(inner or _value(view, box, name))
    return items


def _names(box: Box) -> list[str]:
    names = box.element.get("itemprop") or box.element.get("property") or ""
    plain = (name.removeprefix("schema:") for name in names[:200].split()[:4])
    return [name.rpartition("/")[2] for name in plain if not name.startswith(("og:", "@"))]


def _item(box: Box) -> Item | None:
    kinds = box.element.get("itemtype") or box.element.get("typeof")
    if kinds is None and box.element.get("itemscope") is None:
        return None
    return {"@type": (kinds or "")[:500].split()}


def _value(view: VisiblePage, box: Box, name: str) -> str:
    element = box.element
    if name in PRICES and any(each.tag in STRIKE_TAGS for each in box.ancestry(3)):
        return ""
    if content := element.get("content") or (name in URL_PROPERTIES and element.get("href")):
        return str(content)
    if name == "sku" and box.size <= MAX_LINE_LENGTH and (code := code_in(view.layout, box)):
        return code
    return view.layout.text_of(box) or str(element.get("value", ""))
