"""The visible page: its heading, amounts, regions and buy buttons."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from lxml.html import HtmlElement

from crawlplatform.extract.document import MAX_DEPTH
from crawlplatform.extract.product.amounts import Amount, find_amounts
from crawlplatform.extract.product.identity import MAX_URL_LENGTH
from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.notation import Notation
from crawlplatform.extract.product.regions import Regions
from crawlplatform.extract.product.values import clean_text, similarity, words_of
from crawlplatform.extract.product.vocabulary import BUY, BUY_ACTION, BUY_HINT, NAME_HINT

MAX_HEADINGS = 500
TAG_SCORES = {"h1": 0.5, "h2": 0.15, "h3": 0.1, "h4": 0.05}
MIN_HEADING_SCORE = 0.5  # any h1 is enough; other elements must resemble a title
CONTROLS = {"button", "a", "input"}
SHORT_LINE = 80
MAX_MATCHES = 200
TEXT_DISTANCE = 20_000  # characters from the heading
HINT_DISTANCE = 3000
TITLE_SEPARATOR = re.compile(" [-|:\u2013\u2014] ")


class VisiblePage:
    def __init__(self, url: str, page: HtmlElement, titles: Sequence[str]) -> None:
        self.url = url
        canonical = page.xpath("(//link[@rel='canonical']/@href)[1]")
        self.urls = [each[:MAX_URL_LENGTH] for each in (*canonical, url)]  # the best first
        self.titles = titles
        self.title_parts = [TITLE_SEPARATOR.split(title)[0] for title in titles]
        self.layout = Layout(page)
        notation = Notation.of_page(url, page.get("lang", ""), self.layout.text)
        self.amounts = find_amounts(self.layout, notation)
        self.heading = _find_heading(self.layout, titles)
        if self.heading and self.heading.hidden:
            self.layout.reveal(self.heading)
        self.regions = Regions(self.layout, self.amounts, self.heading)
        self.name = clean_text(self.layout.text_of(self.heading)) if self.heading else None

    def is_shown(self, box: Box) -> bool:
        """Whether the box is visible and is part of the main content."""
        return not box.hidden and self.regions.is_main(box)

    def in_prose(self, amount: Amount) -> bool:
        return len(self.layout.before(amount.start) + self.layout.after(amount.end)) > SHORT_LINE

    def distance(self, position: int) -> int:
        """Count characters from the heading. Earlier text is seldom related, so counts triple."""
        start, end = (self.heading.start, self.heading.end) if self.heading else (0, 0)
        return max(position - end, 3 * (start - position), 0)

    def nearest(self, pattern: re.Pattern[str], within: int = TEXT_DISTANCE) -> list[re.Match[str]]:
        """Return the pattern's matches in the main content, nearest to the heading first."""
        middle = self.heading.end if self.heading else 0
        matches = pattern.finditer(self.layout.text, max(middle - within // 3, 0), middle + within)
        shown = (match for match in matches if self.is_shown(self.layout.box_at(match.start())))
        return sorted(islice(shown, MAX_MATCHES), key=lambda match: self.distance(match.start()))

    def boxes_with_hint(self, hint: re.Pattern[str]) -> list[Box]:
        """Return the small boxes whose hints match, nearest to the heading first."""
        boxes = (box for box in self.layout.boxes if 0 < box.size < 60 and hint.search(box.hints))
        near = (box for box in boxes if self.distance(box.start) < HINT_DISTANCE)
        return sorted(filter(self.is_shown, near), key=lambda box: self.distance(box.start))

    def levels_apart(self, box: Box) -> int:
        """Count the levels from the heading up to the first ancestor that contains this box."""
        return self._levels.get(box, 0)

    @cached_property
    def buy_buttons(self) -> list[Box]:
        return [box for box in self.layout.boxes if self._is_buy_button(box) and self.is_shown(box)]

    @cached_property
    def _levels(self) -> dict[Box, int]:
        levels: dict[Box, int] = {}
        level = size = 0
        for box in self.heading.ancestry(MAX_DEPTH) if self.heading else ():
            level += box.size > size + 2  # a wrapper with no other text does not count
            levels[box], size = level, box.size
        for box in self.layout.boxes:
            levels.setdefault(box, levels.get(box.parent or box, 0))
        return levels

    def _is_buy_button(self, box: Box) -> bool:
        if box.tag not in CONTROLS and "btn" not in box.hints and "button" not in box.hints:
            return False
        if box.size > 60 or box.element.get("type") == "hidden":
            return False
        named = box.tag in CONTROLS and (BUY_HINT.search(box.hints) or _has_cart_action(box))
        return bool(named or BUY.search(self.layout.text_of(box)))


def _has_cart_action(control: Box) -> bool:
    """Look at the control's action, which is named in English on shops in any language."""
    actions = [control.element.get(name, "") for name in ("href", "onclick", "data-action")]
    default_type = "submit" if control.tag == "button" else ""
    if control.element.get("type", default_type) == "submit":
        forms = (box.element for box in control.ancestry(8) if box.tag == "form")
        actions += [control.element.get("name", ""), *(form.get("action", "") for form in forms)]
    return any(BUY_ACTION.search(action[:300]) for action in actions)


def _find_heading(layout: Layout, titles: Sequence[str]) -> Box | None:
    boxes = [box for box in layout.boxes if _may_be_heading(box, layout, titles)]
    boxes.sort(
        key=lambda box: (box.tag != "h1", box.tag not in TAG_SCORES and not _has_name_hint(box))
    )
    scores = {box: _heading_score(box, layout, titles) for box in boxes[:MAX_HEADINGS]}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= MIN_HEADING_SCORE else None


def _may_be_heading(box: Box, layout: Layout, titles: Sequence[str]) -> bool:
    if box.tag in TAG_SCORES or _has_name_hint(box) or box.hints.endswith(("title", "name")):
        return bool(words_of(layout.text_of(box)))
    text = "" if box.children or box.tag == "a" else layout.text_of(box)
    return len(text) > 8 and any(title.startswith(text) for title in titles)


def _has_name_hint(box: Box) -> bool:
    return bool(NAME_HINT.search(box.hints)) or box.element.get("itemprop") == "name"


def _heading_score(box: Box, layout: Layout, titles: Sequence[str]) -> float:
    text = layout.text_of(box)
    score = max((similarity(text, title) for title in titles), default=0.0)
    score += TAG_SCORES.get(box.tag, -0.1) + 0.1 * _has_name_hint(box) - 0.3 * box.hidden
    near = list(box.ancestry(3))
    wraps_link = any(child.tag == "a" and child.size >= box.size - 1 for child in box.children)
    is_link = wraps_link or any(each.tag == "a" for each in near)
    is_logo = any("logo" in each.hints for each in near)
    return score - 0.3 * is_link - 0.5 * is_logo
