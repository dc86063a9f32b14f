"""Notices a selection that has only a part of what the old query read."""

from collections.abc import Sequence

from crawlplatform.repair.page import Page
from crawlplatform.repair.queries import Element, Part
from crawlplatform.repair.similarity import MIN_PROSE_LENGTH, Value, overlap, squeezed

PIECE_LENGTH, PIECE_STEP = 20, 5
MIN_LOST_PIECES = 4
MIN_LOST_SHARE = 0.15
MIN_KEPT_SHARE = 0.8


def is_cut(old: Value, new: Value) -> bool:
    """Whether a value has lost words to another element, or has been shortened to a teaser."""
    before, after = squeezed(old.text), squeezed(new.text)
    if before == after or new.output.attribute:
        return False
    whole = squeezed(new.page.text(new.element))
    if new.output.part == Part.OWN_TEXT and overlap(before, whole) > overlap(before, after):
        return True
    left = squeezed("".join(reversed(new.page.texts_before(new.element))))
    right = squeezed("".join(new.page.texts_after(new.element)))
    head, is_inside, tail = before.partition(after)
    if is_inside and left.endswith(head) and right.startswith(tail):
        return True
    is_shorter = len(before) >= MIN_PROSE_LENGTH and len(after) < MIN_KEPT_SHARE * len(before)
    return is_shorter and after.endswith(("…", "...")) and before.startswith(after.rstrip("…."))


class Leftovers:
    """The old values, and parts of them, that the new page still has."""

    def __init__(self, old: Sequence[Value], page: Page, context: Element) -> None:
        self._entries: set[str] = set()
        self._pieces: list[tuple[list[str], int]] = []
        if old[0].output.attribute:
            return
        texts = [squeezed(each.text) for each in old if not each.is_number]
        if len(old) > 1:
            self._entries = {*texts} & {squeezed(page.text(each)) for each in context.iter("*")}
        shown = squeezed(page.shown_text(context))
        for text in (each for each in texts if len(each) >= MIN_PROSE_LENGTH):
            starts = range(0, len(text) - PIECE_LENGTH + 1, PIECE_STEP)
            pieces = [text[at : at + PIECE_LENGTH] for at in starts]
            self._pieces.append(([each for each in pieces if each in shown], len(pieces)))

    def are_outside(self, selected: Sequence[Value]) -> bool:
        text = squeezed("".join(each.page.shown_text(each.element) for each in selected))
        return any(each not in text for each in self._entries) or any(
            sum(each not in text for each in still_there)
            >= max(MIN_LOST_PIECES, MIN_LOST_SHARE * count)
            for still_there, count in self._pieces
        )
