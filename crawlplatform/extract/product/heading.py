"""Finds the heading that names what the page is about."""

from collections.abc import Sequence

from crawlplatform.extract.product.layout import Box, Layout
from crawlplatform.extract.product.values import likeness, words_of
from crawlplatform.extract.product.vocabulary import NAME_HINT

MOST_CANDIDATES = 500
RANKS = {"h1": 0.5, "h2": 0.15, "h3": 0.1, "h4": 0.05}
LEAST_SCORE = 0.5  # so any h1 will do, and anything else must resemble a title


def find_heading(layout: Layout, titles: Sequence[str]) -> Box | None:
    boxes = [box for box in layout.boxes if _may_be_heading(box, layout, titles)]
    boxes.sort(key=lambda box: (box.tag != "h1", box.tag not in RANKS and not _is_named(box)))
    scores = {box: _score(box, layout, titles) for box in boxes[:MOST_CANDIDATES]}
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= LEAST_SCORE else None


def _may_be_heading(box: Box, layout: Layout, titles: Sequence[str]) -> bool:
    if box.tag in RANKS or _is_named(box) or box.hints.endswith(("title", "name")):
        return bool(words_of(layout.text_of(box)))
    text = "" if box.children or box.tag == "a" else layout.text_of(box)
    return len(text) > 8 and any(title.startswith(text) for title in titles)


def _is_named(box: Box) -> bool:
    return bool(NAME_HINT.search(box.hints)) or box.element.get("itemprop") == "name"


def _score(box: Box, layout: Layout, titles: Sequence[str]) -> float:
    text = layout.text_of(box)
    score = max((likeness(text, title) for title in titles), default=0.0)
    score += RANKS.get(box.tag, -0.1) + 0.1 * _is_named(box) - 0.3 * box.hidden
    near = list(box.lineage(3))
    is_link = any(each.tag == "a" for each in near) or any(
        child.tag == "a" and child.size >= box.size - 1 for child in box.children
    )
    is_logo = any("logo" in each.hints for each in near)
    return score - 0.3 * is_link - 0.5 * is_logo
