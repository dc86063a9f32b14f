"""Lists the selectors that match one element, each with the cost of its steps."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import combinations, islice, product, takewhile

from crawlplatform.repair import names
from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element
from crawlplatform.repair.selectors import IDENTIFIER, QUOTABLE, Relation, Selector, Step
from crawlplatform.repair.similarity import Value

MAX_ANCESTORS = 10
MAX_MIDDLE_ANCESTORS = 4
MAX_STEPS = 6  # for one element, besides its tag and its position
MAX_ANCHOR_STEPS = 2
TAG_COSTS = {
    "h1": 0.8,
    **dict.fromkeys(["h2", "h3", "h4", "li", "a", "img", "p", "ol", "ul", "time"], 1.2),
    **dict.fromkeys(["main", "article", "header", "table", "address", "del", "nav"], 1.3),
    **dict.fromkeys(["div", "span", "td", "dd"], 2.5),
}
OTHER_TAG_COST = 2.0
LABEL_TAGS = ("th", "td", "dt", "label", "b", "strong", "span", "h2", "h3", "h4")
# On a whole page, tags alone match whatever that page happens to have few of.
ONLY_TAGS_COST = 4.0
PRESENTATIONAL_COST, GENERATED_COST, POSITION_COST = 4.0, 6.0, 7.0
MAX_SLUG_LENGTH = 100
FAMILIAR_BONUS = 0.3
# CSS modules and styled-components add a hash to a name that a person has chosen.
HASHED_NAME = re.compile(
    r"(?:(?:css|ssrcss)-\w+-)?([A-Za-z][A-Za-z_-]{4,}?)(?:(?:__|--|-sc-)[\w-]+)?"
)


class Candidates:
    def __init__(self, familiar: frozenset[str]) -> None:
        """A step costs less if it has one of the ``familiar`` words, which the old markup had."""
        self._familiar = familiar
        self._steps = cache(self._cheapest_steps)

    def short(self, value: Value, context: Element) -> Iterator[Selector]:
        """Yield the selectors of up to two steps."""
        if value.element is context:
            yield _selector(value, context, ())
        for path in self._paths(value, value.element, context):
            yield _selector(value, context, path)

    def long(self, value: Value, context: Element) -> Iterator[Selector]:
        """Yield the selectors that lead to one of the nearest ancestors, and go on from there."""
        own = [*self._steps(value.element, MAX_ANCHOR_STEPS), *_position(value.element)]
        for ancestor in _ancestors(value.element, context)[:MAX_MIDDLE_ANCESTORS]:
            paths = self._paths(value, ancestor, context, MAX_ANCHOR_STEPS)
            for path, step in product(paths, _from(ancestor, value.element, own)):
                yield _selector(value, context, (*path, step))

    def _paths(
        self, value: Value, element: Element, context: Element, limit: int = MAX_STEPS
    ) -> Iterator[tuple[Step, ...]]:
        own = self._steps(element, limit)
        yield from ((step,) for step in own)
        for ancestor in _ancestors(element, context):
            steps = _from(ancestor, element, [*own, *_position(element)])
            yield from product(self._steps(ancestor, MAX_ANCHOR_STEPS), steps)
        if (label := _label(value.page, element)) and IDENTIFIER.fullmatch(element.tag):
            yield label, Step(0.5, element.tag, relation=Relation.NEXT)

    def _cheapest_steps(self, element: Element, limit: int) -> list[Step]:
        tag = element.tag if IDENTIFIER.fullmatch(element.tag) else ""
        named = [
            replace(step, cost=step.cost - FAMILIAR_BONUS)
            if names.words_in(step.css) & self._familiar
            else step
            for step in (*_attribute_steps(element, tag), *_class_steps(element, tag))
        ]
        cheapest = sorted(named, key=lambda step: step.cost)[:limit]
        return [*cheapest, *([Step(TAG_COSTS.get(tag, OTHER_TAG_COST), tag)] if tag else [])]


def _selector(value: Value, context: Element, steps: tuple[Step, ...]) -> Selector:
    is_named = any(
        each.classes or each.attribute or each.label or each.tag == "h1" for each in steps
    )
    is_vague = context is value.page.root and not is_named
    is_particular = any(_names_content(step, value) for step in steps)
    return Selector(value.output, steps, ONLY_TAGS_COST * is_vague + GENERATED_COST * is_particular)


def _names_content(step: Step, value: Value) -> bool:
    """An id such as fish-stew is made from this page's heading, and no other page has it."""
    own = _letters(" ".join([*step.classes, step.value]))
    texts = (_letters(value.page.heading), _letters(value.text[:MAX_SLUG_LENGTH]))
    return any(len(text) > 4 and text in own for text in texts)


@lru_cache(maxsize=10_000)
def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _ancestors(element: Element, context: Element) -> list[Element]:
    inside = takewhile(lambda each: each is not context, element.iterancestors())
    below_body = takewhile(lambda each: each.tag != "body", inside)
    return [] if element is context else list(islice(below_body, MAX_ANCESTORS))


def _from(ancestor: Element, element: Element, steps: list[Step]) -> list[Step]:
    """Return the ways in which steps may follow one for an ancestor."""
    children = [replace(step, relation=Relation.CHILD) for step in steps]
    descendants = [step for step in steps if not step.position]
    return descendants + children if ancestor is element.getparent() else descendants


def _attribute_steps(element: Element, tag: str) -> Iterator[Step]:
    for name, value in element.items():
        if name == "class" or not IDENTIFIER.fullmatch(name):
            continue
        if name in names.NAMING_ATTRIBUTES and QUOTABLE.fullmatch(value):
            cost = 0.7 if name == "itemprop" else max(_name_cost(value), 1.1)
            yield Step(cost, tag if name in ("rel", "name", "property") else "", (), name, value)
        elif name.startswith("data-") and not names.is_generated(name) and name[5:7] != "v-":
            yield Step(2.4, tag, (), name)
            if QUOTABLE.fullmatch(value) and value.replace("-", "").isalpha():
                yield Step(2.2, "", (), name, value)


def _class_steps(element: Element, tag: str) -> Iterator[Step]:
    every = element.get("class", "").split()
    classes = sorted(filter(IDENTIFIER.fullmatch, every), key=_name_cost)
    for name in filter(QUOTABLE.fullmatch, every):
        if name not in classes:  # such as Tailwind's md:mb-10, which CSS would have to escape
            yield Step(PRESENTATIONAL_COST + 1, attribute="class", value=name, is_partial=True)
    for name in classes:
        cost = _name_cost(name)
        yield Step(cost, classes=(name,))
        yield Step(cost + 0.25, tag, (name,))
        hashed = HASHED_NAME.fullmatch(name) if cost >= GENERATED_COST else None
        if hashed and _name_cost(hashed[1]) < PRESENTATIONAL_COST:
            yield Step(2.0, attribute="class", value=hashed[1], is_partial=True)
    for pair in combinations(classes[:3], 2):
        yield Step(sum(map(_name_cost, pair)) - 0.5, classes=pair)


def _name_cost(name: str) -> float:
    if names.is_generated(name):
        return GENERATED_COST
    return PRESENTATIONAL_COST if names.is_presentational(name) else 1 + len(name) / 200


def _position(element: Element) -> Iterator[Step]:
    if IDENTIFIER.fullmatch(element.tag):
        earlier = sum(1 for _ in element.itersiblings(element.tag, preceding=True))
        yield Step(POSITION_COST, element.tag, position=earlier + 1)


def _label(page: Page, element: Element) -> Step | None:
    """Return a step for the heading or the term that comes just before an element."""
    previous = next(element.itersiblings("*", preceding=True), None)
    if previous is None or previous.tag not in LABEL_TAGS:
        return None
    text = page.text(previous).rstrip(": ")
    is_label = QUOTABLE.fullmatch(text) and re.fullmatch(r"[^\W\d]\D*", text)
    return Step(1.5, previous.tag, label=text) if is_label else None
