"""Reads class names and ids: the words in them, and whether a person chose them for a meaning."""

import re
from functools import lru_cache
from itertools import islice

from crawlplatform.repair.queries import Element

NAMING_ATTRIBUTES = (
    *("itemprop", "rel", "name", "property", "id", "class"),
    *("data-testid", "data-test", "data-test-id", "data-qa", "data-cy", "data-automation-id"),
)
WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")
FILLER = frozenset({"div", "span", "text", "wrap", "wrapper", "container", "inner", "row", "col"})
# A hash, a serial number, or the prefix of a CSS-in-JS library.
GENERATED = re.compile(
    r"\d{3}|[a-zA-Z]\d+[a-zA-Z]|^(css|ssrcss|sc|jsx|jss|svelte|astro|ng|emotion)-|^_|^[a-zA-Z]{1,2}\d*$"
    r"|[A-Z]{2}[a-z]{1,2}[A-Z]|[a-z][A-Z][a-z]?[A-Z]|__(?![a-z-]+$)[\w-]{5}$"
)
# Such a class sets a look or a passing state, as those of Bootstrap and Tailwind do.
PRESENTATIONAL = re.compile(
    r"^(u-)?([mp][trblxyse]?|[wh]|d|z|gap|col|row|text|font|bg|border|rounded|shadow|flex|grid|items"
    r"|justify|align|self|order|leading|tracking|space|min|max|top|left|right|bottom|opacity|float"
    r"|pull|overflow|cursor|whitespace|break|line|list|object|transition|duration|is|has|no|not"
    r"|relative|absolute|fixed|sticky|block|inline|hidden|visible|clearfix|container|wrapper|bold"
    r"|uppercase|lowercase|capitalize|truncate|italic|underline|grow|shrink|center|small|large"
    r"|current|active|selected|first|last|odd|even|lazy|lazyload|lazyloaded|prose|group|peer|mobile|desktop)(-|$)"
)


@lru_cache(maxsize=10_000)
def words_in(name: str) -> frozenset[str]:
    return frozenset(word.lower().removesuffix("s") for word in WORD.findall(name)) - FILLER


def words_of(element: Element, *, levels: int = 1) -> frozenset[str]:
    """Return the words in the names of an element, and of its nearest ancestors."""
    elements = [element, *islice(element.iterancestors(), levels - 1)]
    names = (each.get(attribute, "") for each in elements for attribute in NAMING_ATTRIBUTES)
    return frozenset().union(*map(words_in, filter(None, names)))


def is_generated(name: str) -> bool:
    return bool(GENERATED.search(name))


def is_presentational(name: str) -> bool:
    return bool(PRESENTATIONAL.match(name))
