"""Reads each JSON-LD block separately, and fixes the errors that templates commonly make."""

import html
import json
import re
from collections.abc import Iterator
from itertools import islice

from lxml.html import HtmlElement

MAX_BLOCKS = 200
MAX_VALUES = 200  # top-level values in one block
MAX_BLOCK_LENGTH = 1_000_000
# Numbers stay as they were written, so that 19.90 is not a float and a long id is not rounded.
DECODER = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
OPENING = re.compile(r"\{|\[(?!CDATA)")
# A quote ends a string only if what follows it is JSON: the one in "a 27" screen" does not.
AFTER_STRING = r"""\s*+(?:[:}\]]|,\s*+["{}\[\]]|,?\s*+/[/*]|\Z)"""
TOKEN = re.compile(
    rf"""
    "(?P<string>(?:[^"\\]|\\.?|"(?!{AFTER_STRING}))*+)"?
    | //[^\n]*+ | /\*(?:[^*]|\*(?!/))*+(?:\*/)?    # a comment
    | ,(?=\s*+[}}\]])                              # a trailing comma
    | (?P<gap>:)(?=\s*+[,}}])                      # a value that was left out
    """,
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|\\(\')?|"')


def read_jsonld(page: HtmlElement) -> list[object]:
    scripts = (tag for tag in page.iter("script") if "ld+json" in tag.get("type", "").lower())
    texts = ((script.text or "")[:MAX_BLOCK_LENGTH] for script in islice(scripts, MAX_BLOCKS))
    return [value for text in texts for value in _read_block(text)]


def _read_block(text: str) -> list[object]:
    if values := list(_values(text)):
        return values
    if re.search(r"\{\s*+&(quot|#34);", text):
        text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]), text)
    elif re.search(r'\{\s*+\\"', text):
        text = re.sub(r'\\(["\\])', r"\1", text)
    return list(_values(text)) or list(_values(TOKEN.sub(_fix_token, text)))


def _values(text: str) -> Iterator[object]:
    """Yield the JSON values, skipping semicolons, CDATA markers and extra braces."""
    position = 0
    for _ in range(MAX_VALUES):
        if not (opening := OPENING.search(text, position)):
            return
        try:
            value, position = DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            return
        yield value


def _fix_token(token: re.Match[str]) -> str:
    if token["string"] is not None:
        return f'"{ESCAPE.sub(_fix_escape, token["string"])}"'
    return ":null" if token["gap"] else ""


def _fix_escape(escape: re.Match[str]) -> str:
    valid, apostrophe = escape.groups()
    return valid or apostrophe or f"\\{escape[0]}"
