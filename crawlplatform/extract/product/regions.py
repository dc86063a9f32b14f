"""Separates a page's main content from its related products, navigation and footer."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from crawlplatform.extract.document import MAX_DEPTH
from crawlplatform.extract.product import vocabulary as words
from crawlplatform.extract.product.amounts import Amount
from crawlplatform.extract.product.controls import is_quantity_field
from crawlplatform.extract.product.layout import Box, Layout

MAX_CARD_LENGTH = 600
SUBHEADINGS = {"h2", "h3", "h4", "h5", "h6"}
PICTURES = (".jpg", ".jpeg", ".png", ".webp")


class Regions:
    """An element that contains the page's heading is main content, whatever its class is."""

    def __init__(self, layout: Layout, amounts: Sequence[Amount], heading: Box | None) -> None:
        self._layout = layout
        roots = {box for box in layout.boxes if box.tag in ("html", "body", "main")}
        self._always_main = roots.union(heading.ancestry(MAX_DEPTH) if heading else ())
        cards = self._without_buy_panel(list(self._cards([amount.start for amount in amounts])))
        recommended, in_cards = map(self._with_descendants, (self._recommendations(), cards))
        self.related = recommended | in_cards
        self.boilerplate = self._with_descendants(filter(_is_boilerplate, layout.boxes))
        # The cards that may be the page's real content.
        excluded = recommended | self.boilerplate
        outermost = (card for card in cards if card.parent not in in_cards)
        self.listing_cards = [card for card in outermost if card not in excluded]

    def is_main(self, box: Box) -> bool:
        return box not in self.related and box not in self.boilerplate

    def _with_descendants(self, boxes: Iterable[Box]) -> set[Box]:
        found = set(boxes) - self._always_main
        for box in self._layout.boxes:
            if box.parent in found:
                found.add(box)
        return found

    def _recommendations(self) -> Iterator[Box]:
        layout = self._layout
        for box in layout.boxes:
            is_related = box.hints and words.RELATED_HINT.search(box.hints)
            if is_related and not words.PRICE_HINT.search(box.hints):
                yield box
            elif box.tag in SUBHEADINGS and words.RELATED_TITLE.search(layout.text_of(box, 80)):
                sections = (each for each in box.ancestry(4) if each.size > box.size + 2)
                if (section := next(sections, None)) and box.start - section.start < 5:
                    yield section

    def _cards(self, prices: Sequence[int]) -> Iterator[Box]:
        """Yield small boxes with a price and a link, and with similar siblings or an image."""
        links = [box for box in self._layout.boxes if self._links_elsewhere(box)]
        linked = _all_ancestors(links)
        with_image = _all_ancestors(box for box in self._layout.boxes if box.tag == "img")
        image_linked = _all_ancestors(with_image.intersection(links))
        title_linked = _all_ancestors(filter(_is_title, links))
        likely = [
            box
            for box in self._layout.boxes
            if box in linked
            and box not in self._always_main
            and box.size <= MAX_CARD_LENGTH
            and bisect_left(prices, box.start) < bisect_left(prices, box.end)
        ]
        alike = Counter(map(_sibling_key, likely))
        for box in likely:
            if alike[_sibling_key(box)] + (box in image_linked) + (box in title_linked) >= 3:
                yield box

    def _without_buy_panel(self, cards: list[Box]) -> list[Box]:
        """The box with the page's only quantity field and a buy button is not another product."""
        fields = [box for box in self._layout.boxes if is_quantity_field(box)]
        around = set(fields[0].ancestry(MAX_DEPTH)) if len(fields) == 1 else set()
        text = self._layout.text
        panels = {box for box in around & {*cards} if words.BUY.search(text[box.start : box.end])}
        return [card for card in cards if card not in panels]

    def _links_elsewhere(self, box: Box) -> bool:
        if box.tag != "a":
            return False
        target = box.element.get("href", "").strip()
        stays = not target or target.startswith(("#", "javascript:"))
        if stays or target.partition("?")[0].lower().endswith(PICTURES):
            return False
        return not words.BUY.search(self._layout.text_of(box, 40))


def _all_ancestors(boxes: Iterable[Box]) -> set[Box]:
    """Return the boxes and all their ancestors."""
    found: set[Box] = set()
    for box in boxes:
        for each in box.ancestry(MAX_DEPTH):
            if each in found:
                break
            found.add(each)
    return found


def _sibling_key(box: Box) -> tuple[Box | None, str, str]:
    return box.parent, box.tag, box.hints.partition(" ")[0]


def _is_title(link: Box) -> bool:
    near = (*link.ancestry(2), *link.children)
    return any(each.tag in SUBHEADINGS or each.hints.endswith(("title", "name")) for each in near)


def _is_boilerplate(box: Box) -> bool:
    at_top = box.parent is not None and box.parent.tag == "body"
    if box.tag == "nav" or (box.tag in ("header", "footer") and at_top):
        return True
    # A product panel's footer often has the price and the button. A page's footer is longer.
    return box.size > 200 and bool(box.tag == "footer" or words.BOILERPLATE_HINT.search(box.hints))
