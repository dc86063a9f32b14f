"""Globs on schedules' names, such as "prices-*,stock-?". No name has a wildcard or a comma."""

import re

from crawlplatform.errors import InvalidError

MAX_PATTERNS = 200
WILDCARD = re.compile(r"[*?\[]")
PATTERN = re.compile(r"(?:[\w.*?-]|\[!?[\w.-]{1,64}\]){1,128}", re.ASCII)


def is_glob(text: str) -> bool:
    """Whether the text may stand for several schedules."""
    return "," in text or WILDCARD.search(text) is not None


def split(glob: str) -> list[str]:
    """Return the names and patterns that the glob has between its commas."""
    patterns = list(dict.fromkeys(filter(None, map(str.strip, glob.split(",")))))
    if not patterns:
        raise InvalidError("schedules: give a name, or a glob such as prices-*")
    if len(patterns) > MAX_PATTERNS:
        raise InvalidError(f"schedules: give at most {MAX_PATTERNS} names, or use a glob")
    for pattern in patterns:
        if not PATTERN.fullmatch(pattern):
            raise InvalidError(
                f"schedules: {pattern[:80]!r} is neither a name nor a glob; use letters, digits, "
                "_, - and ., with the wildcards *, ? and [abc]"
            )
    return patterns
