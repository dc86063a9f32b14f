"""Reads each JSON-LD block separately, so that a broken one does not affect the others."""

import html
import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

from crawlplatform.extract.product.loose_json import JSON_TOKEN, LooseJson

MAX_BLOCKS = 200
MAX_VALUES = 200  # top-level values in one block
MAX_BLOCK_LENGTH = 1_000_000
OPENING = re.compile(r"\{|\[(?!CDATA)")


def read_jsonld(page: HtmlElement) -> list[object]:
    reader = LooseJson(JSON_TOKEN)
    scripts = filter(is_jsonld, page.iter("script"))
    texts = ((script.text or "")[:MAX_BLOCK_LENGTH] for script in islice(scripts, MAX_BLOCKS))
    return [value for text in texts for value in _values(_unescaped(text), reader)]


def is_jsonld(script: HtmlElement) -> bool:
    return "ld+json" in script.get("type", "").lower()


def _unescaped(text: str) -> str:
    """Some templates escape a whole block, as HTML or as a string. Its first quote shows that."""
    quote = re.search(r'"|\\"|&quot;|&#34;', text)
    if not quote or quote[0] == '"':
        return text
    if quote[0] == '\\"':
        return re.sub(r'\\(["\\])', r"\1", text)
    return re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)


def _values(text: str, reader: LooseJson) -> Iterator[object]:
    """Yield the JSON values, skipping semicolons, CDATA markers and extra braces."""
    position = 0
    for _ in range(MAX_VALUES):
        if not (opening := OPENING.search(text, position)):
            return
        value, position = reader.read(text, opening.start())
        yield value
