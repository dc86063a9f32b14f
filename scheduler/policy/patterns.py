"""Regular expressions that users write, and that the scheduler matches against scraped text.

Python's ``re`` can take exponential time. The engine in pydantic-core takes time in proportion to
the size of the pattern times the length of the text, and this module limits both.
"""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_PATTERNS = 10
MAX_PATTERN_LENGTH = 500
MAX_PATTERN_SIZE = 1000
MAX_TEXT_LENGTH = 4096
# A class of all the world's letters takes that much longer to compile than a single character.
LETTER_CLASS_SIZE = 10

TOKEN = re.compile(
    r"(?P<counts>\{[0-9 ,]*\})"
    r"|\[\^?+\]?+(?:\\.|\[:\^?[a-z]+:\]|[^\[\]\\])*\]"  # a character class
    r"|\\[pPxuU]\{[^}]*\}|\\."
    r"|\(\?(?P<flags>[a-zA-Z-]*)(?::|(?=\)))"
    r"|."
)
LETTER_CLASS = re.compile(r"\\[wWpP]")


def check_all(by_field: Mapping[str, str | None]) -> None:
    given = {name: pattern for name, pattern in by_field.items() if pattern is not None}
    if len(given) > MAX_PATTERNS:
        raise ValueError(f"{len(given)} fields have a pattern, and at most {MAX_PATTERNS} may")
    for name, pattern in given.items():
        try:
            check(pattern)
        except ValueError as error:
            raise ValueError(f"the pattern of {name}: {error}") from None


def check(pattern: str) -> None:
    if not (0 < len(pattern) <= MAX_PATTERN_LENGTH and pattern.isprintable()):
        raise ValueError(
            f"give 1 to {MAX_PATTERN_LENGTH} printable characters; write a newline as \\n"
        )
    if _size(pattern) > MAX_PATTERN_SIZE:
        raise ValueError("its repeats are too large to match quickly; use + or * for large counts")
    try:
        matcher(pattern)
    except SchemaError as error:
        cause = str(error).splitlines()[-1].split(": ", 1)[-1].rstrip(".")
        raise ValueError(f"it cannot be used as a regular expression: {cause}") from None


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], bool]:
    """Return a function that says whether the whole of a text matches."""
    schema = core_schema.str_schema(
        pattern=rf"\A(?:{pattern})\z", max_length=MAX_TEXT_LENGTH, regex_engine="rust-regex"
    )
    return SchemaValidator(schema).isinstance_python


def _size(pattern: str) -> int:
    """About how many characters the pattern would have with its counted repeats written out."""
    groups: list[list[int]] = [[0]]
    for token in TOKEN.finditer(pattern):
        if "x" in (token["flags"] or ""):
            raise ValueError("the flag x is not supported; remove it, and the pattern's spaces")
        if token[0] == "[":
            raise ValueError(r"a [ is not closed, or is inside another; write \[ for the character")
        if token[0] == ")":
            if len(groups) == 1:
                raise ValueError(r"a ) has no ( before it; write \) for the character")
            inner = groups.pop()
            groups[-1].append(max(sum(inner), 1))
        elif token[0].startswith("("):
            groups.append([0])
        elif token["counts"]:
            groups[-1][-1] *= max(map(int, ["1", *re.findall("[0-9]+", token[0].replace(" ", ""))]))
        elif token[0] not in "*+?":
            groups[-1].append(LETTER_CLASS_SIZE * len(LETTER_CLASS.findall(token[0])) or 1)
    if len(groups) > 1:
        raise ValueError(r"a ( is not closed; write \( for the character")
    return sum(groups[0])
