"""Finds the product's id in a page that has no code for it: the id that its URL has too."""

import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

from crawlplatform.extract.product.layout import MAX_ATTRIBUTES
from crawlplatform.extract.product.values import clean_sku
from crawlplatform.extract.product.view import VisiblePage

MAX_IDS = 300
MAX_SCRIPT_LENGTH = 4_000_000
ID = re.compile(r"(?=.{0,20}\d)[A-Za-z\d][\w.-]{2,30}")
ID_KEY = r"(?:prod|product|item|article|goods|listing|offer|ad|post|posting)[_-]?(?:id|code|number)"
ID_ATTRIBUTE = re.compile(rf"data-(?:[\w-]*{ID_KEY}|pid|sku|product-?sku)")
ID_IN_SCRIPT = re.compile(rf"""{ID_KEY}\\?["']? ?[:=] ?\\?["']?([\w.-]{{4,30}})""", re.IGNORECASE)


def id_shared_with_url(page: HtmlElement, view: VisiblePage, form_ids: list[str]) -> str | None:
    """Return an id that is in the page's URL, and that a form, attribute or script has too."""
    urls = " ".join(re.sub(r"\A\w+://[^/]*", "", url) for url in view.urls)
    for candidates in (form_ids, _ids_in_attributes(view), _ids_in_scripts(page)):
        for each in islice(filter(ID.fullmatch, candidates), MAX_IDS):
            # A letter may precede a numeric id, as in /kettle-p48213.
            before = r"(?<!\d)" if each.isdigit() else r"(?<![^\W_])"
            if each.lower() in urls.lower() and _has_word(urls, before, each):
                return clean_sku(each)
    return None


def _has_word(text: str, before: str, word: str) -> bool:
    return bool(re.search(rf"{before}{re.escape(word)}(?![^\W_])", text, re.IGNORECASE))


def _ids_in_attributes(view: VisiblePage) -> Iterator[str]:
    for box in filter(view.regions.is_main, view.layout.boxes):
        attributes = box.element.items()[:MAX_ATTRIBUTES]
        yield from (value for name, value in attributes if ID_ATTRIBUTE.fullmatch(name[:60]))


def _ids_in_scripts(page: HtmlElement) -> Iterator[str]:
    text = "\n".join(script.text or "" for script in page.iter("script"))
    return (match[1] for match in ID_IN_SCRIPT.finditer(text, 0, MAX_SCRIPT_LENGTH))
