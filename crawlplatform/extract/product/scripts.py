"""Finds the data that a page embeds for its scripts, in script elements and in attributes."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from lxml.html import HtmlElement

from crawlplatform.extract.product.jsonld import is_jsonld
from crawlplatform.extract.product.layout import MAX_ATTRIBUTES
from crawlplatform.extract.product.loose_json import SCRIPT_TOKEN, LooseJson, unquote
from crawlplatform.extract.product.view import VisiblePage

MAX_LENGTH = 4_000_000  # of all the texts that are searched
MAX_LITERALS = 500
MENTIONS_PRODUCT = re.compile(r"[pP]rice|[sS]ku|SKU|[vV]ariant|[pP]roduct_?[iI][dD]")
# An object with a key, or an array of objects. A block of code has no colon after its first word.
LITERAL = re.compile(r"""(?:\[\s{0,200})?\{\s{0,200}["']?[^\s"'{}:;()]{1,60}["']?\s?:""")
ASSIGNMENT = re.compile(r"""(\w+)["'\]]{0,2}\s*[=:]\s*\Z""")
# Frameworks put JSON in a string, for JSON.parse() or for Next.js's stream of page data.
QUOTED_JSON = re.compile(
    r"""(?:JSON\.parse\(|\.push\(\[\d,)\s?("(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)"""
)
VARIABLE = re.compile(
    r"(?:var |let |const |window\.)((?:product_?)?(?:sku|price|currency)) ?= ?"
    r"""(?:["']([^"'\n]{1,64})["']|([\d.]{1,20})) ?[;\n]""",
    re.IGNORECASE,
)


def embedded_values(page: HtmlElement, view: VisiblePage) -> list[tuple[str, object]]:
    """Return each value with the name of its variable, attribute or script element."""
    texts = _within_limit(chain(_attributes(view), _scripts(page)))
    reader = LooseJson(SCRIPT_TOKEN)
    found = (value for name, text in texts for value in _literals(name, text, reader))
    return list(islice(found, MAX_LITERALS))


def _attributes(view: VisiblePage) -> Iterator[tuple[str, str]]:
    for box in view.layout.boxes:
        for name, value in box.element.items()[:MAX_ATTRIBUTES]:
            if value.startswith(("{", "[")) and box not in view.regions.related:
                yield name.removeprefix("data-"), value


def _scripts(page: HtmlElement) -> Iterator[tuple[str, str]]:
    for script in page.iter("script"):
        if script.text and not is_jsonld(script):
            names = [script.get("id", ""), *(key.removeprefix("data-") for key in script.attrib)]
            name = next((each for each in names if "product" in each.lower()), "")
            yield name, script.text
            for string in islice(QUOTED_JSON.finditer(script.text), MAX_LITERALS):
                yield "", unquote(string[1]) or ""


def _within_limit(texts: Iterator[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    length_left = MAX_LENGTH
    for name, text in texts:
        if len(text) <= length_left and MENTIONS_PRODUCT.search(text):
            length_left -= len(text)
            yield name, text


def _literals(name: str, text: str, reader: LooseJson) -> Iterator[tuple[str, object]]:
    # A variable named "price" alone may hold any price.
    variables = {each[1]: each[2] or each[3] for each in islice(VARIABLE.finditer(text), 10)}
    if any("sku" in each.lower() for each in variables):
        yield "product", variables
    position = 0
    while opening := LITERAL.search(text, position):
        variable = ASSIGNMENT.search(text, max(opening.start() - 50, 0), opening.start())
        value, position = reader.read(text, opening.start())
        yield variable[1] if variable else name, value
