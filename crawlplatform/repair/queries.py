"""Runs a spider's CSS or XPath query, and says which elements it reads and which part of them."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from cssselect import SelectorError
from lxml import etree
from parsel import css2xpath

from crawlplatform.protocol import Language

Element = Any  # lxml ships no types

NAMESPACES = {"re": "http://exslt.org/regular-expressions", "set": "http://exslt.org/sets"}
STANDS_FOR_TEXT = ("content", "href", "src", "value", "alt", "title", "aria-label")
STRING_FUNCTION = re.compile(r"(string|normalize-space)\((.*)\)", re.DOTALL)
DESCENDANT_TEXT = {
    Language.CSS: re.compile(r"(\s+|^)\*?::text(?=\s*(,|$))"),
    Language.XPATH: re.compile(r"(//|/descendant(-or-self)?::)text\(\)(?=\s*(\||$))"),
}


class Part(Enum):
    """What a query takes from each element."""

    ELEMENT = auto()
    OWN_TEXT = auto()
    ALL_TEXT = auto()
    ATTRIBUTE = auto()


@dataclass(frozen=True)
class Output:
    part: Part = Part.ELEMENT
    attribute: str = ""
    """With ``Part.ELEMENT``, the attribute by which elements without text are compared."""
    function: str = ""
    """The XPath function, such as normalize-space, that turns the first match into a string."""


@dataclass(frozen=True)
class Selection:
    elements: list[Element] = field(default_factory=list)
    output: Output = Output()
    is_whole: bool = True
    """False if it takes only some of an element's texts, or different parts of its elements."""


@dataclass(frozen=True)
class Query:
    """Equal texts are different queries if they are written in different places."""

    language: Language
    text: str
    file: str = ""
    line: int = 0

    @property
    def is_absolute(self) -> bool:
        """Whether it searches the whole page, whichever element it is called on."""
        return self.language == Language.XPATH and bool(re.match(r"([\w-]*\(|\s)*/", self.text))

    def run(self, context: Element) -> Selection:
        path, function = self.text.strip(), ""
        if self.language == Language.XPATH and (call := STRING_FUNCTION.fullmatch(path)):
            function, path = call[1], call[2].strip() or "."
        path, reads_all_text = DESCENDANT_TEXT[self.language].subn("", path)
        nodes = _evaluate(self.language, path, context) if path else [context]
        if not (nodes := nodes[:1] if function else nodes):
            return Selection()
        if reads_all_text or not isinstance(nodes[0], str):
            elements = [each for each in nodes if not isinstance(each, str)]
            part, attribute = (
                (Part.ALL_TEXT, "") if reads_all_text else (Part.ELEMENT, _stand_in(elements))
            )
            return Selection(
                elements, Output(part, attribute, function), len(elements) == len(nodes)
            )
        strings = [each for each in nodes if isinstance(each, str) and each.strip()]
        attribute = getattr(nodes[0], "attrname", None) or ""
        output = Output(Part.ATTRIBUTE if attribute else Part.OWN_TEXT, attribute, function)
        owners = list(dict.fromkeys(map(_owner, strings)))
        own = "@*[name()=$name]" if attribute else "text()"
        whole = [
            text for each in owners for text in each.xpath(own, name=attribute) if text.strip()
        ]
        is_plain = all(isinstance(each, str) for each in nodes) and sorted(whole) == sorted(strings)
        return Selection(owners, output, is_plain or bool(function))


def _evaluate(language: Language, path: str, context: Element) -> list[Any]:
    """Return no nodes for a query whose result is a number, a boolean or a computed string."""
    try:
        xpath = css2xpath(path) if language == Language.CSS else path
        result = context.xpath(xpath, namespaces=NAMESPACES)
    except (SelectorError, etree.XPathError):  # what is left of a query that has an unusual form
        return []
    nodes = result if isinstance(result, list) else []
    return [each for each in nodes if isinstance(each, str) or etree.iselement(each)]


def _stand_in(elements: list[Element]) -> str:
    if any(text.strip() for each in elements for text in each.xpath(".//text()")):
        return ""
    return next((name for name in STANDS_FOR_TEXT if elements[0].get(name)), "")


def _owner(string: Any) -> Element:
    """lxml attaches the text that follows an element to that element, and not to its parent."""
    return string.getparent().getparent() if string.is_tail else string.getparent()
