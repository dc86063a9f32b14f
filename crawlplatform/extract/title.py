"""Extracts a page's title without the cost of parsing the whole page."""

import re

from lxml import etree

from crawlplatform.extract.document import StopScanError, as_markup, scan

MAX_TITLE_LENGTH = 2000
MAX_TREE_LENGTH = 30_000  # a tree is quicker than a scan, but only this much is sure to be quick
END = re.compile(r"</title\s*>", re.IGNORECASE)
SPACES = re.compile(r"[ \t\r\n]+")
TITLE = etree.XPath("string((//title[not(ancestor::svg)])[1])")
PARSER = etree.HTMLParser(encoding="utf-8", huge_tree=True)


def title_of(text: str) -> str | None:
    """Parse up to the first </title>, and further only if that one is in an SVG or a script."""
    end = END.search(text)
    return (end and _title(text[: end.end()])) or _title(text) or None


def _title(text: str) -> str:
    if len(text) > MAX_TREE_LENGTH:
        scan(as_markup(text), finder := _TitleFinder())
        title = "".join(finder.parts)
    else:
        root = etree.fromstring(as_markup(text) or b" ", PARSER)
        title = "" if root is None else str(TITLE(root))
    words = SPACES.split(title.strip(" \t\r\n"), MAX_TITLE_LENGTH)
    return " ".join(words)[:MAX_TITLE_LENGTH]


class _TitleFinder:
    """A parser target that collects the text of the first <title> that is in no SVG."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._open_svgs = 0
        self._is_in_title = False

    def start(self, tag: str, attributes: object) -> None:
        self._open_svgs += tag == "svg"
        self._is_in_title |= tag == "title" and not self._open_svgs

    def data(self, text: str) -> None:
        if self._is_in_title:
            self.parts.append(text)

    def end(self, tag: str) -> None:
        self._open_svgs -= tag == "svg"
        if self._is_in_title and tag == "title":
            raise StopScanError

    def close(self) -> None:
        pass
