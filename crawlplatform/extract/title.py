"""Extracts a page's title without the cost of parsing the whole page."""

import re

from lxml import etree

MAX_TITLE_LENGTH = 2000
END = re.compile(r"</title\s*>", re.IGNORECASE)
TITLE = etree.XPath("normalize-space((//title[not(ancestor::svg)])[1])")
PARSER = etree.HTMLParser(encoding="utf-8", huge_tree=True)


def title_of(text: str) -> str | None:
    """Parse up to the first </title>, and further only if that one is in an SVG or a script."""
    end = END.search(text)
    return (end and _title(text[: end.end()])) or _title(text) or None


def _title(text: str) -> str:
    root = etree.fromstring(text.replace("\0", "").encode(errors="replace") or b" ", PARSER)
    return "" if root is None else str(TITLE(root))[:MAX_TITLE_LENGTH]
