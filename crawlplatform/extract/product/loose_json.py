"""Reads JSON with the errors that templates make, and JavaScript's object literals.

json-repair tolerates the same errors, but its time is quadratic on some inputs, and a page is
untrusted input. This reader passes over the text once.
"""

import json
import re
from typing import Any

MAX_TOKENS = 300_000  # read from one page's text that is not strict JSON
# Numbers stay as they were written, so that 19.90 is not a float and a long id is not rounded.
STRICT = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
# A quote ends a string only if what follows it is JSON: the one in "a 27" screen" does not.
AFTER_STRING = r"""
    \s*+(?: [:}\]] | ,\s*+(?:["'{}\[\]]|\w{1,60}\s*+:) | ,?\s*+/[/*] | \Z
          | "[\w@:-]{1,60}"\s*+: )                 # the next key, after a missing comma
    | [ \t\r]*+\n\s*+(?:["{\[\d-]|true|false|null)  # the next value, on a line of its own
"""
JSON_STRING = rf"""
    "(?:[^"\\]|\\.|"(?!{AFTER_STRING}))*+"? | '(?:[^'\\\n]|\\.)*+'?
"""
SCRIPT_STRING = r"""
    "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'? | `(?:[^`\\]|\\.)*+`?
"""
ESCAPE = re.compile(r"""\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|([nrtbf])|(["'`\\/]))""")
NUMBER = re.compile(r"-?[\d.,]*\d([eE]\+?\d)?")
CONSTANTS = {"true": True, "false": False, "!0": True, "!1": False}  # minifiers write the last two


def _token_pattern(string: str) -> re.Pattern[str]:
    return re.compile(
        rf"""
          //[^\n]*+ | /\*(?:[^*]|\*(?!/))*+(?:\*/)?
        | (?P<open>[{{\[]) | (?P<close>[}}\]])
        | (?: (?P<string>{string}) | (?P<word>(?:[^\s{{}}\[\]:,"'`]|(?<=\d),(?=\d))++) )
          (?P<colon>\s*+:)?
        """,
        re.VERBOSE | re.DOTALL,
    )


JSON_TOKEN, SCRIPT_TOKEN = _token_pattern(JSON_STRING), _token_pattern(SCRIPT_STRING)


class LooseJson:
    """Commas are optional, keys need no quotes, and an expression is read as null."""

    def __init__(self, tokens: re.Pattern[str]) -> None:
        self._tokens = tokens
        self._tokens_left = MAX_TOKENS

    def read(self, text: str, start: int) -> tuple[object, int]:
        """Return the object or array that opens at ``start``, and the position after it."""
        try:
            return STRICT.raw_decode(text, start)
        except (ValueError, RecursionError):
            return self._read_tokens(text, start)

    def _read_tokens(self, text: str, start: int) -> tuple[object, int]:
        root: list[object] = []
        containers: list[Any] = [root]
        key = None
        for token in self._tokens.finditer(text, start):
            self._tokens_left -= 1
            if self._tokens_left < 0:
                break
            if token["close"]:
                containers.pop()
                key = None
                if len(containers) == 1:
                    return root[0], token.end()
            elif token["colon"]:
                key = token["word"] or unquote(token["string"])
            elif token.lastgroup:  # a comment matches no group
                value = _value(token)
                _store(containers[-1], key, value)
                key = None
                if token["open"]:
                    containers.append(value)
        return root[0] if root else None, len(text)


def unquote(string: str) -> str | None:
    """Return the text of a string literal, or None if its closing quote is missing."""
    if len(string) < 2 or string[-1] != string[0]:
        return None
    text = ESCAPE.sub(_unescape, string[1:-1])
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogates


def _unescape(escape: re.Match[str]) -> str:
    wide, narrow, control, literal = escape.groups()
    if control:
        return "\n\r\t\b\f"["nrtbf".index(control)]
    return literal or chr(int(wide or narrow, 16))


def _value(token: re.Match[str]) -> object:
    if token["open"]:
        return {} if token["open"] == "{" else []
    if token["string"]:
        return unquote(token["string"])
    return token["word"] if NUMBER.fullmatch(token["word"]) else CONSTANTS.get(token["word"])


def _store(container: Any, key: str | None, value: object) -> None:
    if isinstance(container, list):
        container.append(value)
    elif key is not None:
        container[key] = value
