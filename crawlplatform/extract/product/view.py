"""A page as a shopper sees it."""

from collections.abc import Sequence
from functools import cached_property

from lxml.html import HtmlElement

from crawlplatform.extract.document import DEEPEST
from crawlplatform.extract.product.amounts import Amount, find_amounts
from crawlplatform.extract.product.heading import find_heading
from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.regions import Regions
from crawlplatform.extract.product.values import clean_text
from crawlplatform.extract.product.vocabulary import BUY, BUY_ACTION, BUY_HINT

CONTROLS = {"button", "a", "input"}
SHORT_LINE = 80


class View:
    def __init__(self, url: str, page: HtmlElement, titles: Sequence[str]) -> None:
        self.url = url
        self.titles = titles
        self.layout = Layout(page)
        self.amounts = find_amounts(self.layout)
        self.heading = find_heading(self.layout, titles)
        self.regions = Regions(self.layout, self.amounts, self.heading)
        self.name = clean_text(self.layout.text_of(self.heading)) if self.heading else None

    def shows(self, box: Box) -> bool:
        """As a part of the page's own subject."""
        return not box.hidden and self.regions.is_own(box)

    def in_prose(self, amount: Amount) -> bool:
        return len(self.layout.before(amount.start) + self.layout.after(amount.end)) > SHORT_LINE

    def distance(self, position: int) -> int:
        """From the heading, in characters. What comes before it is seldom about it."""
        start, end = (self.heading.start, self.heading.end) if self.heading else (0, 0)
        return max(position - end, 3 * (start - position), 0)

    def levels_apart(self, box: Box) -> int:
        """How far one climbs from the heading to reach a box that holds this one too."""
        return self._levels.get(box, 0)

    @cached_property
    def buy_buttons(self) -> list[Box]:
        return [box for box in self.layout.boxes if self._buys(box) and self.shows(box)]

    @cached_property
    def _levels(self) -> dict[Box, int]:
        levels: dict[Box, int] = {}
        level = size = 0
        for box in self.heading.lineage(DEEPEST) if self.heading else ():
            level += box.size > size + 2  # a mere wrapper does not count
            levels[box], size = level, box.size
        for box in self.layout.boxes:
            levels.setdefault(box, levels.get(box.parent or box, 0))
        return levels

    def _buys(self, box: Box) -> bool:
        if box.tag not in CONTROLS and "btn" not in box.hints and "button" not in box.hints:
            return False
        if box.size > 60 or box.element.get("type") == "hidden":
            return False
        named = box.tag in CONTROLS and (BUY_HINT.search(box.hints) or _adds_to_cart(box))
        return bool(named or BUY.search(self.layout.text_of(box)))


def _adds_to_cart(control: Box) -> bool:
    """By what it does, which is named in English on shops in any language."""
    actions = [control.element.get(name, "") for name in ("href", "onclick", "data-action")]
    default_type = "submit" if control.tag == "button" else ""
    if control.element.get("type", default_type) == "submit":
        forms = (box.element for box in control.lineage(8) if box.tag == "form")
        actions += [control.element.get("name", ""), *(form.get("action", "") for form in forms)]
    return any(BUY_ACTION.search(action[:300]) for action in actions)
