"""Reads each JSON-LD block by itself, and mends the faults that templates commonly leave."""

import html
import json
import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

MOST_BLOCKS = 200
MOST_VALUES = 200  # side by side in one block
LONGEST_BLOCK = 1_000_000
# Numbers stay as they were written, so that 19.90 is not a float and a long id is not rounded.
DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
OPENING = re.compile(r"\{|\[(?!CDATA)")
# A quote ends a string only if what follows it is JSON: the one in "a 27" screen" does not.
CLOSES = r"""\s*+(?:[:}\]]|,\s*+["{}\[\]]|,?\s*+/[/*]|\Z)"""
TOKEN = re.compile(
    rf"""
    "(?P<string>(?:[^"\\]|\\.?|"(?!{CLOSES}))*+)"?
    | //[^\n]*+ | /\*(?:[^*]|\*(?!/))*+(?:\*/)?    # a comment
    | ,(?=\s*+[}}\]])                              # a trailing comma
    | (?P<gap>:)(?=\s*+[,}}])                      # a value that was left out
    """,
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(\')?|"')


def read_jsonld(page: HtmlElement) -> list[object]:
    scripts = (tag for tag in page.iter("script") if "ld+json" in tag.get("type", "").lower())
    texts = ((script.text or "")[:LONGEST_BLOCK] for script in islice(scripts, MOST_BLOCKS))
    return [value for text in texts for value in _read_block(text)]


def _read_block(text: str) -> list[object]:
    if values := list(_values(text)):
        return values
    if re.search(r"\{\s*+&(quot|#34);", text):
        text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)
    elif re.search(r'\{\s*+\\"', text):
        text = re.sub(r'\\(["\\])', r"\1", text)
    return list(_values(text)) or list(_values(TOKEN.sub(_mend, text)))


def _values(text: str) -> Iterator[object]:
    """Skips what lies around them: semicolons, CDATA marks, or a brace too many."""
    position = 0
    for _ in range(MOST_VALUES):
        if not (opening := OPENING.search(text, position)):
            return
        try:
            value, position = DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return
        yield value


def _mend(token: re.Match[str]) -> str:
    if token["string"] is not None:
        return f'"{ESCAPE.sub(_mend_escape, token["string"])}"'
    return ":null" if token["gap"] else ""


def _mend_escape(escape: re.Match[str]) -> str:
    valid, apostrophe = escape.groups()
    return valid or apostrophe or f"\\{escape[0]}"
