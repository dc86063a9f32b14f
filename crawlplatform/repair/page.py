"""A parsed page, with the facts about its elements that the search asks for many times."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from urllib.parse import urljoin

from lxml import etree
from parsel import Selector, css2xpath

from crawlplatform.repair.queries import Element, Output, Part

NOT_SHOWN = ("script", "style", "noscript", "template", "title")
URL_ATTRIBUTE = re.compile(r"href|src|action|url")
TEXTS_NEARBY = 3
MIN_SHARED, MIN_WORDS = 0.2, 60


class Page:
    def __init__(self, url: str, text: str) -> None:
        self.url = url
        self.root: Element = Selector(text=text, type="html").root
        self.value, self.matching = cache(self._value), cache(self._matching)

    def text(self, element: Element) -> str:
        return self.value(element, Output(Part.ALL_TEXT))

    def texts_before(self, element: Element) -> list[str]:
        """Return the few texts that a reader sees before an element, the nearest first."""
        texts, spans = self._reading_order
        start = spans[element][0]
        return texts[max(start - TEXTS_NEARBY, 0) : start][::-1]

    def texts_after(self, element: Element) -> list[str]:
        texts, spans = self._reading_order
        return texts[spans[element][1] :][:TEXTS_NEARBY]

    def shown_text(self, element: Element) -> str:
        """Return an element's text without that of its scripts and styles."""
        texts, spans = self._reading_order
        return " ".join(texts[slice(*spans[element])])

    @cached_property
    def heading(self) -> str:
        return next(map(self.text, self.root.iter("h1")), "")

    def has_content_of(self, old: "Page") -> bool:
        """A redesign keeps the content, where a block page or an error page has little of it."""
        shared = len(self.words & old.words)
        # It may well have dropped a long menu or thread of comments.
        is_trimmed = shared >= max(MIN_WORDS, 2 * MIN_SHARED * len(self.words))
        return is_trimmed or shared >= MIN_SHARED * len(old.words)

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"\w+", " ".join(self._reading_order[0]).casefold()))

    def _value(self, element: Element, output: Output) -> str:
        """Return what a query with this output gets from an element, with its spaces collapsed."""
        if output.attribute:
            value: str = element.get(output.attribute, "").strip()
            return self._absolute(value) if value and is_url(output) else value
        if output.part == Part.OWN_TEXT:
            text = "".join(_own_texts(element))
        else:
            text = etree.tostring(element, method="text", encoding=str, with_tail=False)
        return " ".join(text.split())

    def _absolute(self, url: str) -> str:
        try:
            return urljoin(self.url, url)
        except ValueError:
            return url

    def _matching(self, css: str) -> dict[Element, int]:
        """Return the elements that a selector matches, numbered in the page's order."""
        return {each: at for at, each in enumerate(self.root.xpath(css2xpath(css)))}

    @cached_property
    def _reading_order(self) -> tuple[list[str], dict[Element, tuple[int, int]]]:
        """The page's texts, and for each element the range of those that are inside it."""
        texts: list[str] = []
        spans: dict[Element, tuple[int, int]] = {}
        for event, node in etree.iterwalk(self.root, events=("start", "end", "comment")):
            if event == "start":
                spans[node] = (len(texts), 0)
                text = None if node.tag in NOT_SHOWN else node.text
            else:
                spans[node] = (spans.get(node, (len(texts),))[0], len(texts))
                text = node.tail
            if text and not text.isspace():
                texts.append(" ".join(text.split()))
        return texts, spans


def is_url(output: Output) -> bool:
    return bool(URL_ATTRIBUTE.search(output.attribute))


def overlaps(ours: Sequence[Element], theirs: Sequence[Element]) -> bool:
    """Whether an element of one list is, contains or lies within an element of the other."""
    pairs = ((ours, {*theirs}), (theirs, {*ours}))
    return any(
        not others.isdisjoint((each, *each.iterancestors()))
        for own, others in pairs
        for each in own
    )


def _own_texts(element: Element) -> Iterator[str]:
    yield element.text or ""
    yield from (child.tail or "" for child in element)
