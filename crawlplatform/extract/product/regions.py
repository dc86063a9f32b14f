"""Tells the parts of a page that show other products from the part about its own."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from crawlplatform.extract.document import DEEPEST
from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.vocabulary import (
    BUY,
    CHROME_HINT,
    PRICE_HINT,
    RELATED_HINT,
    RELATED_TITLE,
)

LONGEST_CARD = 600
SUBHEADINGS = {"h2", "h3", "h4", "h5", "h6"}
PICTURES = (".jpg", ".jpeg", ".png", ".webp")


class Regions:
    """Nothing that holds the page's heading is set aside, whatever its class may be called."""

    def __init__(self, layout: Layout, amounts: Sequence[Amount], heading: Box | None) -> None:
        self._layout = layout
        self._spine = set(heading.lineage(DEEPEST) if heading else ()) | {
            box for box in layout.boxes if box.tag in ("html", "body", "main")
        }
        cards = list(self._cards([amount.start for amount in amounts]))
        recommended, carded = map(self._with_contents, (self._recommendations(), cards))
        self.related = recommended | carded
        self.chrome = self._with_contents(filter(_is_chrome, layout.boxes))
        # The cards that may be the page's real content.
        aside = recommended | self.chrome
        self.listed = [card for card in cards if card.parent not in carded and card not in aside]

    def is_own(self, box: Box) -> bool:
        return box not in self.related and box not in self.chrome

    def _with_contents(self, boxes: Iterable[Box]) -> set[Box]:
        found = set(boxes) - self._spine
        for box in self._layout.boxes:
            if box.parent in found:
                found.add(box)
        return found

    def _recommendations(self) -> Iterator[Box]:
        for box in self._layout.boxes:
            if box.hints and RELATED_HINT.search(box.hints) and not PRICE_HINT.search(box.hints):
                yield box
            elif box.tag in SUBHEADINGS and RELATED_TITLE.search(self._layout.text_of(box, 80)):
                sections = (each for each in box.lineage(4) if each.size > box.size + 2)
                if (section := next(sections, None)) and box.start - section.start < 5:
                    yield section

    def _cards(self, prices: Sequence[int]) -> Iterator[Box]:
        """Small boxes with a price and a link: in a row of their like, or with a picture."""
        links = [box for box in self._layout.boxes if self._leads_away(box)]
        linked = _holders(links)
        with_image = _holders(box for box in self._layout.boxes if box.tag == "img")
        pictured = _holders(with_image.intersection(links))
        titled = _holders(filter(_is_title, links))
        likely = [
            box
            for box in self._layout.boxes
            if box in linked
            and box not in self._spine
            and box.size <= LONGEST_CARD
            and bisect_left(prices, box.start) < bisect_left(prices, box.end)
        ]
        alike = Counter(map(_kind, likely))
        for box in likely:
            if alike[_kind(box)] + (box in pictured) + (box in titled) >= 3:
                yield box

    def _leads_away(self, box: Box) -> bool:
        if box.tag != "a":
            return False
        target = box.element.get("href", "").strip()
        stays = not target or target.startswith(("#", "javascript:"))
        if stays or target.partition("?")[0].lower().endswith(PICTURES):
            return False
        return not BUY.search(self._layout.text_of(box, 40))


def _holders(boxes: Iterable[Box]) -> set[Box]:
    """The boxes and all their ancestors."""
    found: set[Box] = set()
    for box in boxes:
        for each in box.lineage(DEEPEST):
            if each in found:
                break
            found.add(each)
    return found


def _kind(box: Box) -> tuple[Box | None, str, str]:
    return box.parent, box.tag, box.hints.partition(" ")[0]


def _is_title(link: Box) -> bool:
    near = (*link.lineage(2), *link.children)
    return any(each.tag in SUBHEADINGS or each.hints.endswith(("title", "name")) for each in near)


def _is_chrome(box: Box) -> bool:
    at_top = box.parent is not None and box.parent.tag == "body"
    if box.tag == "nav" or (box.tag in ("header", "footer") and at_top):
        return True
    # The foot of a panel often has the price and the button. The foot of a page is longer.
    return box.size > 200 and bool(box.tag == "footer" or CHROME_HINT.search(box.hints))
