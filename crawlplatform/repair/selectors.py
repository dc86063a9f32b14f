"""The selectors that a repair may propose, and their text in CSS and in XPath.

Every name and value in a selector comes from a page, and has matched one of the patterns here. So
a selector never needs an escape, and cannot mean anything but what its fields say.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import islice

from crawlplatform.protocol import Language
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element, Output, Part

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,59}")
QUOTABLE = re.compile(r"[\w .:/#()-]{1,60}")

CSS_ENDINGS = {Part.OWN_TEXT: "::text", Part.ALL_TEXT: " ::text", Part.ATTRIBUTE: "::attr({})"}
XPATH_ENDINGS = {Part.OWN_TEXT: "/text()", Part.ALL_TEXT: "//text()", Part.ATTRIBUTE: "/@{}"}
# From the plainest to the most exact.
XPATH_CLASS_TESTS = ('@class="{}"', 'contains(@class, "{}")', 'has-class("{}")')


class Relation(StrEnum):
    """How an element is found from the one that the previous step has matched."""

    DESCENDANT = " "
    CHILD = " > "
    NEXT = " + "


XPATH_STEPS = {
    Relation.DESCENDANT: "//{}",
    Relation.CHILD: "/{}",
    Relation.NEXT: "/following-sibling::{}[1]",
}


@dataclass(frozen=True)
class Step:
    """A test of one element, such as ``h2``, ``.price`` or ``[itemprop=name]``."""

    cost: float
    """How unlikely a person is to write it. A meaningful class costs about 1."""
    tag: str = ""
    classes: tuple[str, ...] = ()
    attribute: str = ""
    value: str = ""
    is_partial: bool = False  # the attribute only has to contain the value
    label: str = ""  # a text that the element contains
    position: int = 0  # among its siblings with the same tag, from 1
    relation: Relation = Relation.DESCENDANT

    @cached_property
    def css(self) -> str:
        text = self.tag + "".join(f".{name}" for name in self.classes)
        value = self.value if IDENTIFIER.fullmatch(self.value) else f'"{self.value}"'
        if self.attribute == "id" and value == self.value and not self.is_partial:
            text += f"#{value}"
        elif self.attribute:
            operator = "*=" if self.is_partial else "="
            test = operator + value if self.value else ""
            text += f"[{self.attribute}{test}]"
        text += f':contains("{self.label}")' if self.label else ""
        return text + (f":nth-of-type({self.position})" if self.position else "")

    def xpath(self, class_test: str) -> str:
        tests = [class_test.format(name) for name in self.classes]
        if self.is_partial:
            tests.append(f'contains(@{self.attribute}, "{self.value}")')
        elif self.attribute:
            tests.append(
                f'@{self.attribute}="{self.value}"' if self.value else f"@{self.attribute}"
            )
        tests += [f'contains(., "{self.label}")'] if self.label else []
        position = [str(self.position)] if self.position else []
        test = (self.tag or "*") + "".join(f"[{each}]" for each in [*position, *tests])
        return XPATH_STEPS[self.relation].format(test)


@dataclass(frozen=True)
class Selector:
    """With no steps, it selects the element that it is called on."""

    output: Output
    steps: tuple[Step, ...] = ()
    extra_cost: float = 0

    @property
    def cost(self) -> float:
        strict = sum(step.relation == Relation.CHILD for step in self.steps)
        return self.extra_cost + 0.2 * strict + sum(step.cost for step in self.steps)

    @property
    def is_positional(self) -> bool:
        return any(step.position for step in self.steps)

    def select(self, page: Page, context: Element) -> list[Element]:
        """Do as parsel would with the selector's text, but reuse the matches of shared steps."""
        elements = _select(page, context, self.steps)
        if self.output.part in (Part.OWN_TEXT, Part.ATTRIBUTE):
            elements = [each for each in elements if page.value(each, self.output)]
        return elements[:1] if self.output.function else elements

    def texts(self, language: Language, *, is_relative: bool) -> Iterator[str]:
        """Yield the ways to write it, the plainest first. Only the last is always exact."""
        part, attribute = self.output.part, self.output.attribute
        if language == Language.CSS:
            path = "".join(step.relation + step.css for step in self.steps)
            yield (path + CSS_ENDINGS.get(part, "").format(attribute)).strip()
            return
        for class_test in XPATH_CLASS_TESTS:
            path = "." if is_relative else ""
            path += "".join(step.xpath(class_test) for step in self.steps)
            path += XPATH_ENDINGS.get(part, "").format(attribute)
            yield f"{self.output.function}({path})" if self.output.function else path


@lru_cache(maxsize=4096)
def _select(page: Page, context: Element, steps: tuple[Step, ...]) -> list[Element]:
    if not steps:
        return [context]
    last, matching = steps[-1], page.matching(steps[-1].css)
    if len(steps) == 1:
        return [*matching] if context is page.root else [e for e in context.iter() if e in matching]
    anchors = _select(page, context, steps[:-1])
    related = (each for anchor in anchors for each in _related(anchor, last))
    return sorted({each for each in related if each in matching}, key=matching.__getitem__)


def _related(anchor: Element, step: Step) -> Iterator[Element]:
    match step.relation:
        case Relation.DESCENDANT:
            yield from anchor.iterdescendants(step.tag or "*")
        case Relation.CHILD:
            yield from anchor
        case Relation.NEXT:
            yield from islice(anchor.itersiblings("*"), 1)
