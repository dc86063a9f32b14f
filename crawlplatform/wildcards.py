"""Patterns in which ``*`` stands for any characters, and every other character for itself."""

import re
from collections.abc import Iterable
from fnmatch import translate


def compile_wildcards(patterns: Iterable[str]) -> re.Pattern[str] | None:
    """Return an expression that matches a whole text if any pattern does, or None for no pattern.

    ``fnmatch`` writes it, since a plain ``.*`` for each star can backtrack for very long.
    """
    escaped = [re.sub(r"[\[?]", r"[\g<0>]", each) for each in patterns]
    return re.compile("|".join(map(translate, escaped))) if escaped else None
